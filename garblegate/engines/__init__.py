"""Models that run in this process, on llama-cpp-python or openvino-genai.

`models/` finds, downloads and converts model files. `loading.py` loads one on the first device that runs it correctly,
by way of `llama_cpp.py` or `openvino.py`. `embedded/` puts such a model behind the bytes of a chat server, for the
proxy. `reference/` is the small model that scores text for the perplexity detector.
"""
