"""The perplexity network: from how surprising each token is to how much a passage looks like garbage."""

from functools import cache

import numpy as np

from garblegate.detectors.learned import Floats, load_arrays
from garblegate.detectors.learned.recurrent import Network

INPUTS = 8


def inputs_of(rows: Floats) -> Floats:
    """The scorer's rows, with how much the context helped with each token, and how much context there was."""
    surprisal, baseline, entropy, seen, number = rows.T
    # A foreign language comes in short, early tokens, and salad in whole rare words.
    rarity = np.log(number + 200) / 1.5 - 5
    gain, excess, context = baseline - surprisal, surprisal - entropy, 1 / np.arange(1, len(rows) + 1)
    columns = (surprisal / 5 - 1, baseline / 4 - 2, entropy / 2 - 1.5, gain / 4, excess / 4, seen, rarity, context)
    return np.column_stack(columns).clip(-4, 4).astype(np.float32)


@cache
def trained() -> Network:
    return Network(load_arrays("perplexity"))


class PerplexityNetwork:
    def __init__(self) -> None:
        self._network = trained()
        self._state = self._network.new_state()
        self.strength = 0.0

    def hear(self, rows: Floats, heard: int) -> None:
        """The rows of one passage, of which it has `heard` the first already."""
        for inputs in inputs_of(rows)[heard:]:
            self.strength = self._network.strength(self._network.step(self._state, inputs))
