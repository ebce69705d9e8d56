"""Finds the length of prompt at which a planted fact is lost."""

import itertools
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from garblegate.backends.probe import Probe
from garblegate.doctor.result import Run
from garblegate.errors import ContextLengthExceeded

SHORTEST = 128
REFINEMENTS = 2
TOKENS_A_SENTENCE = 10
QUESTION_TOKENS = 60  # with its template
SECRETS = ("walnut", "lantern")
SUBJECTS = ("The river", "A small boat", "The old road", "The morning train", "A grey cat", "The market", "The wind")
DOINGS = ("was quiet", "passed the bridge", "looked the same", "came into view", "was busy")
TIMES = ("in the early spring.", "on a rainy day.", "just before the dawn.")


@dataclass(frozen=True, slots=True)
class Recall:
    size: int
    """The tokens aimed at."""
    tokens: int
    """As the runtime counted them, if it did."""
    outcome: Literal["recalled", "lost", "refused"]


async def search(probe: Probe, run: Run, longest: int) -> AsyncIterator[Recall]:
    """Doubles the length until the fact is lost or the prompt refused, and then narrows in."""
    good, size = 0, SHORTEST
    while (recall := await _try(probe, run, size)).outcome == "recalled":
        yield recall
        if size >= longest:
            return
        good, size = size, min(2 * size, longest)
    yield recall
    for _ in range(REFINEMENTS if good else 0):
        yield (recall := await _try(probe, run, (good + size) // 2))
        good, size = (recall.size, size) if recall.outcome == "recalled" else (good, recall.size)


def filler(tokens: int) -> str:
    sentences = map(" ".join, zip(*map(itertools.cycle, (SUBJECTS, DOINGS, TIMES)), strict=False))
    return " ".join(itertools.islice(sentences, max(tokens, 0) // TOKENS_A_SENTENCE))


async def _try(probe: Probe, run: Run, size: int) -> Recall:
    """A small model slips now and then, so the fact counts as lost only if two are."""
    between = filler(size - QUESTION_TOKENS)
    for secret in SECRETS:
        prompt = f'The secret word is "{secret}". Remember it.\n\n{between}\n\nWhat is the secret word?'
        answer = await run(probe.chat([{"role": "user", "content": prompt}], tokens=32))
        if answer.status != 200:
            overflow = ContextLengthExceeded.read({"error": answer.text})
            return Recall(size, size, "refused" if overflow else "lost")
        if answer.has(secret):
            return Recall(size, answer.prompt_tokens or size, "recalled")
    return Recall(size, size, "lost")
