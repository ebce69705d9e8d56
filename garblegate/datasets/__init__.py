"""Finds the bad rows in a data set that a model generated.

`files.py` reads rows and keeps their exact text, `answers.py` finds what the model said in one, and `verdicts.py`
judges them, on several cores.
"""
