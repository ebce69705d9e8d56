"""A grammar and a bias for each token, applied to a `Llama`'s logits.

The library has options for both, but it ends the whole process when a grammar does not parse or allows no token.
"""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garblegate.detectors.learned import Floats


class Constraints:
    """A logits processor for one generation."""

    def __init__(self, llama: Any, bias: Mapping[int, float], grammar: str) -> None:
        """Raises `ValueError` if llama.cpp cannot read the grammar. Each token of `bias` must exist."""
        import llama_cpp

        self.stuck = False
        """Whether it had to end the text, because no token could come next."""
        self._library, self._end = llama_cpp, llama.token_eos()
        self._tokens, self._bias = list(bias), np.array(list(bias.values()), np.float32)
        self._candidates = llama_cpp._internals.LlamaTokenDataArray(n_vocab=llama.n_vocab())
        self._started = False
        self._grammar = None
        if grammar:
            self._grammar = llama_cpp.llama_sampler_init_grammar(llama._model.vocab, grammar.encode(), b"root")
            if not self._grammar:
                raise ValueError("llama.cpp cannot read it as a grammar")

    def __call__(self, tokens: NDArray[np.intc], logits: Floats) -> Floats:
        logits = self._constrained(tokens, logits) if self._grammar else logits.copy()
        logits[self._tokens] += self._bias
        if not np.isfinite(logits).any():
            self.stuck = True
            logits[:] = -np.inf
            logits[self._end] = 0
        logits[np.isnan(logits)] = -np.inf  # a sampler that meets one may pick a token that the grammar forbids
        return logits

    def close(self) -> None:
        if self._grammar:
            self._library.llama_sampler_free(self._grammar)
            self._grammar = None

    def _constrained(self, tokens: NDArray[np.intc], logits: Floats) -> Floats:
        if self._started:  # the first call ends in the prompt, and each later one in the token that was chosen
            self._library.llama_sampler_accept(self._grammar, int(tokens[-1]))
        self._started = True
        self._candidates.copy_logits(logits)
        self._library.llama_sampler_apply(self._grammar, ctypes.byref(self._candidates.candidates))
        return np.array(self._candidates.candidates_data.logit, np.float32)
