"""Measures detectors on labelled streams."""
