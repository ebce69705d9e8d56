"""Examines one back end at length, and names what is likely wrong with it.

`examination.py` has the tests with known answers, `consistency.py` those of a back end against itself, and `recall.py`
measures the usable window. `patient.py` reaches a back end, `fingerprint_file.py` keeps a fingerprint for later, and
`causes.py` has the advice.
"""
