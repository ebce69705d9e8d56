"""Opens the reference model on the engine that is asked for, or on the one that is installed."""

from importlib.util import find_spec

from garblegate.engines.reference.scorer import Scorer


def open_scorer(model: str, engine: str) -> Scorer:
    if engine == "openvino" or (engine == "auto" and find_spec("openvino_genai")):
        from garblegate.engines.reference.openvino import OpenVinoEngine

        return Scorer(OpenVinoEngine(model))
    from garblegate.engines.reference.llama_cpp import LlamaCppEngine

    return Scorer(LlamaCppEngine(model))
