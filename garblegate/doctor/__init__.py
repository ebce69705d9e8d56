"""Examines one back end at length, and names what is likely wrong with it.

`examination.py` has the tests, `recall.py` measures the usable window, and `causes.py` has the advice.
"""
