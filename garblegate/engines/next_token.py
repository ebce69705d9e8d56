"""A model's next-token probabilities, computed on the CPU in this process, as a run to trust."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np
from scipy.special import log_softmax

from garblegate.backends.fingerprint import TOP, Reading, reading_of
from garblegate.detectors.learned import Floats
from garblegate.engines.models.openvino import import_genai, openvino_folder
from garblegate.engines.models.store import as_gguf, locate
from garblegate.engines.reference.openvino import OpenVinoSession
from garblegate.errors import SetupError

WINDOW = 256  # tokens, which hold any of the prompts
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}

Model = tuple[Callable[[str], Floats], Callable[[int], str]]
"""What gives the logits after a text, and what spells a token."""


def read_in_process(model: str, prompts: Sequence[str]) -> list[Reading]:
    """llama-cpp-python is preferred, since it opens every GGUF."""
    is_export = (locate(model) / "openvino_model.xml").exists()
    logits_after, spell = _on_llama_cpp(model) if find_spec("llama_cpp") and not is_export else _on_openvino(model)
    readings = []
    for prompt in prompts:
        logprobs = log_softmax(logits_after(prompt))
        readings.append(
            reading_of((spell(int(token)), float(logprobs[token])) for token in np.argsort(-logprobs)[:TOP])
        )
    return readings


def _on_llama_cpp(model: str) -> Model:
    from llama_cpp import Llama

    try:
        llama = Llama(str(as_gguf(locate(model))), n_ctx=WINDOW, n_gpu_layers=0, logits_all=True, verbose=False)
    except ValueError as error:
        raise SetupError(f"llama-cpp-python cannot load {model}: {error}") from None

    def logits_after(prompt: str) -> Floats:
        tokens = llama.tokenize(prompt.encode())
        llama.n_tokens = Llama.longest_token_prefix(llama.input_ids[: llama.n_tokens].tolist(), tokens[:-1])
        llama.eval(tokens[llama.n_tokens :])
        return np.asarray(llama.scores[len(tokens) - 1], np.float32)

    return logits_after, lambda token: llama.detokenize([token]).decode(errors="replace")


def _on_openvino(model: str) -> Model:
    folder, genai = openvino_folder(model), import_genai()
    import openvino

    tokenizer = genai.Tokenizer(str(folder))
    compiled = openvino.Core().compile_model(folder / "openvino_model.xml", "CPU", EXACT)
    session = OpenVinoSession(compiled.create_infer_request())

    def logits_after(prompt: str) -> Floats:
        return np.asarray(session.extend(tokenizer.encode(prompt).input_ids.data[0].tolist(), 0)[-1])

    return logits_after, lambda token: str(tokenizer.decode([token]))
