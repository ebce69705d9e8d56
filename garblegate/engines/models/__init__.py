"""Model files: `store.py` finds and caches them, `convert.py` and `openvino.py` convert them.

`hub.py` checks a download, and `faults.py` damages weights on purpose, for the demo and the tests.
"""
