"""How surprising each token of a passage is to the reference model, on whichever engine runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from garblegate.detectors.learned import Floats
from garblegate.errors import SetupError

SESSIONS = 4
LONGEST_PASSAGE = 320  # tokens; the detector sends fewer bytes than this
STEP = 16  # tokens at once. Engines keep buffers and kernels for each size that they have seen
NOISE = (8, 32)  # passages, and tokens in each. The perplexity network was trained on the baseline that they give
KNOWN_TEXT = "Water boils at one hundred degrees Celsius at sea level, and it freezes at zero degrees."
COLUMNS = 5


class Session(Protocol):
    """One KV cache."""

    def extend(self, tokens: Sequence[int], held: int) -> Floats:
        """Read `tokens` after the `held` ones, which are all that it has or none.

        Returns the logits after each, which are the caller's to overwrite until its next call.
        """


class Engine(Protocol):
    def tokenize(self, text: str) -> list[int]: ...

    def open(self) -> Session: ...


@dataclass
class _Slot:
    session: Session
    tokens: list[int] = field(default_factory=list)
    rows: Floats = field(default_factory=lambda: np.empty((0, COLUMNS), np.float32))


class Scorer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._slots = [_Slot(engine.open()) for _ in range(SESSIONS)]
        vocabulary = self._slots[0].session.extend(engine.tokenize(KNOWN_TEXT)[:1], 0).shape[1]
        self._odds = np.empty((STEP, vocabulary), np.float32)  # or each thread would keep its own
        self._baseline = self._measure_baseline(vocabulary)
        self._check_itself()

    def score(self, passage: str, whole: bool) -> Floats:
        """For each token but the first: its surprisal with context and without, the model's entropy before it,
        whether it came earlier, and its number. A passage that has grown since it was scored costs only its growth.

        Unless the passage is `whole`, its last token is left out, because more text may yet change it.
        """
        tokens = self._engine.tokenize(passage.encode(errors="replace").decode())
        tokens = tokens[: min(len(tokens) - (not whole), LONGEST_PASSAGE)]
        slot = self._slot_for(tokens)
        slot.tokens = []  # should the engine fail, the slot starts over
        for known in range(len(slot.rows), len(tokens) - 1, STEP):
            targets = tokens[known + 1 : known + 1 + STEP]
            logits = slot.session.extend(tokens[known : known + len(targets)], known)
            odds, totals = self._weigh(logits)
            surprisal = np.log(totals) - logits[np.arange(len(targets)), targets]
            entropy = np.log(totals) - np.vecdot(odds, logits) / totals
            seen = [token in tokens[:place] for place, token in enumerate(targets, known + 1)]
            rows = np.column_stack((surprisal, self._baseline[targets], entropy, seen, targets))
            slot.rows = np.concatenate((slot.rows, rows), dtype=np.float32)
        slot.tokens = tokens
        return slot.rows

    def _weigh(self, logits: Floats) -> tuple[Floats, Floats]:
        """Shifts each row of `logits` to peak at zero. Returns their exponentials, and the sum of each row of those."""
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits, out=self._odds[: len(logits)])
        return odds, odds.sum(axis=1)

    def _slot_for(self, tokens: list[int]) -> _Slot:
        """The slot that holds the start of these tokens, or else the one that has been idle longest, emptied."""
        slot = next((s for s in reversed(self._slots) if s.tokens and s.tokens == tokens[: len(s.tokens)]), None)
        if slot is None:
            slot = self._slots[0]
            slot.rows = slot.rows[:0]
        self._slots = [*(other for other in self._slots if other is not slot), slot]
        return slot

    def _measure_baseline(self, vocabulary: int) -> Floats:
        """What the model expects after noise stands in for word frequencies, and exists for any model."""
        noise = (300 + (vocabulary - 1000) * np.random.default_rng(0).random(NOISE) ** 3).astype(int)
        weighed = (
            self._weigh(self._slots[0].session.extend(row[start : start + STEP], start))
            for row in noise.tolist()
            for start in range(0, len(row), STEP)
        )
        expected = sum((1 / totals) @ odds for odds, totals in weighed) / noise.size
        return np.asarray(-np.log(expected + 0.01 / vocabulary), np.float32)

    def _check_itself(self) -> None:
        surprisal, baseline = self.score(KNOWN_TEXT, whole=True)[:, :2].mean(axis=0)
        if not surprisal < baseline - 2:  # healthy models gain 5 or more, and NaN fails this too
            raise SetupError("The reference model failed its own check: it finds a plain sentence as odd as noise.")
