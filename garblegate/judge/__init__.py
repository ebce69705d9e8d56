"""Decides, as text arrives, what may be shown, what must wait, and what is garbage. No I/O.

`text.py` judges one text: it feeds the detectors block by block and adds up what they find. `reply.py` judges a whole
reply, which has a text for each choice's content and reasoning and for each tool call, and holds its frames until
their text is safe. `verdict.py` words a cut. Nothing here knows of back ends or of what happens after a cut.
"""
