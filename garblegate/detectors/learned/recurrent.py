"""A small recurrent network: the memory that lets weak signs add up."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from garblegate.detectors.learned import Floats

# numpy would make an array of a plain number at every use, which costs as much as the arithmetic.
ZERO, HALF, ONE = (np.array(number, np.float32) for number in (0, 0.5, 1))


class Network:
    """One dense layer over the input and the state, a gated update of the state, and a linear read-out."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._dense, self._dense_bias = weights["dense"], weights["dense_bias"]
        self._update, self._update_bias = weights["update"], weights["update_bias"]
        self._size = len(self._update_bias) // 2
        self._scores, self._scores_bias = weights["scores"], weights["scores_bias"]
        self._doubt, self._proof = weights["calibration"].tolist()

    def new_state(self) -> Floats:
        return np.zeros(self._size, np.float32)

    def step(self, state: Floats, *inputs: Floats) -> list[float]:
        """Updates `state` in place, and returns the scores."""
        hidden = np.maximum(self._dense.dot(np.concatenate((*inputs, state))) + self._dense_bias, ZERO)
        update = np.tanh(self._update.dot(hidden) + self._update_bias)
        state += (update[: self._size] + ONE) * (update[self._size :] - state) * HALF
        scores: list[float] = (self._scores.dot(state) + self._scores_bias).tolist()
        return scores

    def strength(self, scores: list[float]) -> float:
        """The log-odds of garbage, on a scale from where doubt begins (0) to what healthy text hardly reaches (1)."""
        return float((math.log(sum(map(math.exp, scores))) - self._doubt) / (self._proof - self._doubt))
