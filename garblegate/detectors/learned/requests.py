"""The request classifier: from the user's last turn to how likely it is to ask for each kind of odd answer."""

import zlib
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from garblegate.detectors.learned import load_arrays

BUCKETS = 1 << 18
END = 240  # characters that are read at each end. The instruction is there, and the pasted input between
WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{M}]+|\d+|\S")
FEWEST_FEATURES = 24  # as if every turn had these too, so that a word or two cannot make it sure
STEM = 4  # characters, which carry a word through its endings and into related languages


class Asks(NamedTuple):
    """Each is a probability."""

    copies: float
    monotony: float
    nonsense: float
    transcript: float


def features_of(turn: str) -> NDArray[np.intp]:
    if len(turn) > 2 * END:
        turn = f"{turn[:END]} {turn[-END:]}"
    # Only a number's size matters: years and prices are not counts.
    words = ["0" * len(word) if word.isdigit() else word for word in WORD.findall(turn.casefold())]
    words = ["^", *words]
    grams = {" ".join(words[start : start + size]) for size in (1, 2, 3) for start in range(len(words) - size + 1)}
    grams |= {f"<{word}>"[start : start + STEM] for word in words for start in range(len(word) + 3 - STEM)}
    return np.unique(np.array([zlib.crc32(gram.encode(errors="replace")) % BUCKETS for gram in grams], np.intp))


def scale_of(features: NDArray[np.intp]) -> float:
    return float((len(features) + FEWEST_FEATURES) ** -0.5)


@cache
def trained() -> dict[str, Any]:
    return load_arrays("requests")


def classify(turn: str) -> Asks:
    if not turn.strip():
        return Asks(0, 0, 0, 0)
    features, model = features_of(turn), trained()
    scores = model["weights"][features].sum(axis=0, dtype=np.float32) * scale_of(features) + model["bias"]
    odds = np.exp(scores - scores.max())
    return Asks(*(odds / odds.sum())[1:].tolist())  # the first class asks for nothing odd
