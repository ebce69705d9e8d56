"""The ways in from a Python program, with no proxy.

`guard.py` and `iterators.py` guard plain text, and need only the judge. `transport.py` guards an SDK's HTTP client,
and `llama_cpp.py` and `openvino.py` a model in this process, by way of `local_model.py`.
`protect.py` and `load.py` choose among those, and `options.py` turns their options into a router.
"""
