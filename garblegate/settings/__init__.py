"""From a settings file or a function's options to the parts that serve requests.

`schema.py` has every setting and its default, and `file.py` reads the TOML. `detectors.py` and `assembly.py` make the
plugins and the router from them, and `upstreams.py` opens each back end.
"""
