"""The perplexity network: from how surprising each token is to how much a passage looks like garbage."""

from functools import cache
from typing import Any

import numpy as np

from garblegate.detectors.learned import Floats, load_arrays
from garblegate.detectors.learned.recurrent import Recurrent

INPUTS = 8


def inputs_of(rows: Floats) -> Floats:
    """The scorer's rows, with how much the context helped with each token, and how much context there was."""
    surprisal, baseline, entropy, seen, number = rows.T
    rarity = (
        np.log(number + 200) / 1.5 - 5
    )  # a foreign language comes in short, early tokens; salad in whole rare words
    gain, excess, context = baseline - surprisal, surprisal - entropy, 1 / np.arange(1, len(rows) + 1)
    columns = (surprisal / 5 - 1, baseline / 4 - 2, entropy / 2 - 1.5, gain / 4, excess / 4, seen, rarity, context)
    return np.column_stack(columns).clip(-4, 4).astype(np.float32)


@cache
def trained() -> dict[str, Any]:
    return load_arrays("perplexity")


class Listener:
    def __init__(self) -> None:
        self._recurrent = Recurrent(trained())
        self.heard = 0
        """How many rows of the present passage it has had."""
        self.strength = 0.0

    def hear(self, rows: Floats) -> None:
        for inputs in inputs_of(rows)[self.heard :]:
            self.strength = self._recurrent.strength(self._recurrent.step(inputs))
        self.heard = len(rows)
