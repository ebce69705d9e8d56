"""Decides, as text arrives, what may be shown, what must wait, and what is garbage. No I/O.

`text.py` judges one text. It has `detection.py` feed the detectors, `grace.py` say how long odd text may run in case it
was asked for, and `verdict.py` word a cut. `reply.py` judges a whole reply, which has a text for each choice's content
and reasoning and for each tool call, and holds its frames until their text is safe. Nothing here knows of back ends or
of what happens after a cut.
"""
