"""The reference model on llama-cpp-python."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from garblegate.detectors.learned import Floats
from garblegate.engines.models.store import as_gguf, locate
from garblegate.engines.reference.scorer import LONGEST_PASSAGE
from garblegate.errors import SetupError


class LlamaCppEngine:
    def __init__(self, model: str) -> None:
        try:
            from llama_cpp import Llama
        except ImportError as error:
            raise SetupError("It needs openvino-genai or llama-cpp-python (the `llama-cpp` extra).") from error
        self._load = partial(Llama, str(as_gguf(locate(model))), n_threads=1, n_threads_batch=1, verbose=False)
        self._vocabulary = self._load(vocab_only=True)

    def tokenize(self, text: str) -> list[int]:
        return list(self._vocabulary.tokenize(text.encode(), add_bos=False, special=True))

    def open(self) -> "_Session":
        return _Session(self._load(n_ctx=LONGEST_PASSAGE, logits_all=True))  # the weights are mapped, and so shared


class _Session:
    def __init__(self, llama: Any) -> None:
        self._llama = llama

    def extend(self, tokens: Sequence[int], held: int) -> Floats:
        if not held:
            self._llama.reset()
        self._llama.eval(tokens)
        return np.asarray(self._llama.scores[held : held + len(tokens)], np.float32)
