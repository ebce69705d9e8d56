"""Measures detectors on labelled streams: `rows.py` reads them, `replay.py` plays them, `figures.py` sums them up."""
