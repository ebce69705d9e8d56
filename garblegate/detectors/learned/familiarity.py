"""The familiarity networks: from a block of text to how much it looks like gibberish, and like a near-loop."""

from collections import deque
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garblegate.detectors.learned import Floats, load_arrays
from garblegate.detectors.learned.ngrams import LONGEST_BLOCK, Lexicon, Ngrams
from garblegate.detectors.learned.recurrent import ZERO, Network

MEMBERS = 3
IN_DOUBT = 0.15  # the strength at which the other members read too
CATCH_UP = 5  # blocks, which is about as far as a member remembers
CIRCUMSTANCES = 4
POOL = np.full(LONGEST_BLOCK, 1 / LONGEST_BLOCK, np.float32)

Block = tuple[Floats, NDArray[np.int64], Floats]


class CommitteeMember(Network):
    def __init__(self, weights: dict[str, Any]) -> None:
        super().__init__(weights)
        self._characters, self._pairs = weights["characters"], weights["pairs"]

    def read(self, state: Floats, block: Block) -> list[float]:
        features, pairs, known = block
        signs = np.maximum(features.dot(self._characters) + self._pairs.take(pairs, 0), ZERO)
        return self.step(state, POOL[: len(signs)].dot(signs), known)


@cache
def trained() -> tuple[Lexicon, list[CommitteeMember]]:
    arrays: dict[str, Any] = load_arrays("lexicon")
    lowercase = np.arange(len(arrays["case_shift"])) + arrays["case_shift"]
    committee = load_arrays("familiarity")
    members = [
        CommitteeMember({name: stacked[number] for name, stacked in committee.items()}) for number in range(MEMBERS)
    ]
    return Lexicon(lowercase, arrays["classes"].astype(np.int64), arrays["table"]), members


@cache
def circumstances(size: int, opening: bool, stopped: bool, ended: bool) -> Floats:
    return np.array([size / LONGEST_BLOCK, opening, stopped, ended], np.float32)


class FamiliarityNetworks:
    """One network reads everything. Each has false alarms of its own, so when it is in doubt the others read too."""

    def __init__(self) -> None:
        lexicon, (self._first, *self._others) = trained()
        self._ngrams = Ngrams(lexicon)
        self._state = self._first.new_state()
        self._consulted: dict[CommitteeMember, Floats] = {}
        self._latest: deque[Block] = deque(maxlen=CATCH_UP)
        self._opening = True

    def read(self, text: str, finish: str | None) -> tuple[float, bool]:
        """The strength of the case against the text so far, and whether it is one of repetition."""
        block = (*self._ngrams.read(text), circumstances(len(text), self._opening, finish == "stop", bool(finish)))
        scores = self._first.read(self._state, block)
        strength = self._first.strength(scores)
        if strength >= IN_DOUBT or self._consulted:
            scores = [sum(opinions) / MEMBERS for opinions in zip(scores, *self._consult(block), strict=True)]
            doubt, strength = strength, self._first.strength(scores)
            if max(doubt, strength) < IN_DOUBT:
                self._consulted = {}
        self._latest.append(block)
        self._opening = False
        return strength, scores[1] > scores[0]

    def forget(self) -> None:
        self._state, self._consulted = self._first.new_state(), {}
        self._latest.clear()

    def _consult(self, block: Block) -> list[list[float]]:
        if not self._consulted:
            self._consulted = {member: member.new_state() for member in self._others}
            for member, state in self._consulted.items():
                for earlier in self._latest:
                    member.read(state, earlier)
        return [member.read(state, block) for member, state in self._consulted.items()]
