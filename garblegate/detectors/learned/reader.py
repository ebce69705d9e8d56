"""The familiarity network: from a block of text to how much it looks like gibberish, and like a near-loop."""

from functools import cache
from typing import Any

import numpy as np

from garblegate.detectors.learned import Floats, load_arrays
from garblegate.detectors.learned.ngrams import LONGEST_BLOCK, Lexicon, Ngrams
from garblegate.detectors.learned.recurrent import Recurrent

CIRCUMSTANCES = 4
POOL = np.full(LONGEST_BLOCK, 1 / LONGEST_BLOCK, np.float32)


@cache
def trained() -> tuple[Lexicon, dict[str, Any]]:
    arrays: dict[str, Any] = load_arrays("lexicon")
    lowercase = np.arange(len(arrays["case_shift"])) + arrays["case_shift"]
    return Lexicon(lowercase, arrays["classes"].astype(np.int64), arrays["table"]), load_arrays("familiarity")


@cache
def circumstances(size: int, opening: bool, stopped: bool, ended: bool) -> Floats:
    return np.array([size / LONGEST_BLOCK, opening, stopped, ended], np.float32)


class Reader:
    def __init__(self) -> None:
        lexicon, weights = trained()
        self._ngrams = Ngrams(lexicon)
        self._characters, self._pairs = weights["characters"], weights["pairs"]
        self._recurrent = Recurrent(weights)
        self._opening = True

    def read(self, block: str, finish: str | None) -> tuple[float, bool]:
        """The strength of the case against the text so far, and whether it is one of repetition."""
        features, pairs = self._ngrams.read(block)
        signs = np.maximum(features.dot(self._characters) + self._pairs.take(pairs, axis=0), 0)
        known = circumstances(len(block), self._opening, finish == "stop", finish is not None)
        self._opening = False
        gibberish, repetition = scores = self._recurrent.step(POOL[: len(block)].dot(signs), known)
        return self._recurrent.strength(scores), repetition > gibberish

    def forget(self) -> None:
        self._recurrent.forget()
