"""A model's next-token probabilities at fixed places in fixed texts, and how far two sets of them lie apart.

A mild fault leaves the grammar whole and the answers worse. No detector sees that, but the probabilities move several
times further than threads, batching, flash attention or another runtime move them.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

TOP = 20  # tokens at each place, which is as many as every runtime gives
PASSAGES = (
    "The harbour at Tromsø stays free of ice all winter, because a warm current runs up the coast. Fishermen there"
    " land cod in January, and the ships that leave Tromsø in May carry",
    "def merge(left, right):\n    result = []\n    while left and right:\n        if left[0] <= right[0]:\n"
    "            result.append(left.pop(0))\n        else:\n            result.append(right.pop(0))\n"
    "    return result +",
    "Anna gave the green key to Pedro, and the silver key to Mei. Later Pedro lost his key in the garden, so he"
    " asked Mei whether he could borrow the",
    "A shop sells pens at 3 dollars and books at 12 dollars. Four pens and two books cost 12 + 24 = 36 dollars, so"
    " the change from 50 dollars is",
    "El río nace en las montañas del norte y cruza tres provincias antes de llegar al mar. En verano lleva poca"
    " agua, pero en",
    "Enzymes lower the activation energy of a reaction without being used up. Above about forty degrees most of"
    " them lose their shape, and the rate of the reaction",
    '{"id": 17, "city": "Lisbon", "country": "Portugal", "open": true}, {"id": 18, "city": "Vienna", "country":'
    ' "Austria", "open": false}, {"id": 19, "city": "Oslo", "country":',
    "Question: Why did the Roman Empire build so many roads?\nAnswer: Mainly to move soldiers quickly, although"
    " merchants and messengers soon came to depend on",
)
PLACES = 8  # in each passage

Reading = dict[str, float]
"""The log-probabilities of the likeliest next tokens. Where a runtime gives none, its greedy token alone, at 0."""
Method = Literal["probabilities", "margins", "tokens"]

# For each way of comparing: the most that harmless settings gave, and the least that counts as damage.
HARMLESS: dict[Method, float] = {"probabilities": 0.06, "margins": 0.01, "tokens": 0.06}
DAMAGE: dict[Method, float] = {"probabilities": 0.09, "margins": 0.025, "tokens": 0.135}
MOST_GAPS = (
    0.125  # of the places. Some runtimes give nothing where the model ends its text, and NaN gives nothing often
)
LARGEST_CHANGE = 4.0  # so that no single token decides


def _prompts_in(passage: str) -> list[str]:
    """Each ends with a whole word, and extends the one before, so a prompt cache makes them cheap."""
    ends = [place for place in range(1, len(passage)) if passage[place] == " " and not passage[place - 1].isspace()]
    ends.append(len(passage))
    return [passage[: ends[len(ends) * number // PLACES - 1]] for number in range(1, PLACES + 1)]


PROMPTS = [prompt for passage in PASSAGES for prompt in _prompts_in(passage)]


def reading_of(tokens: Iterable[tuple[str, float | None]]) -> Reading:
    """Runtimes differ on the space that starts a token, so tokens that differ only in it are one."""
    chances: dict[str, float] = {}
    for token, logprob in tokens:
        if logprob is not None and math.isfinite(logprob):
            chances[token.strip(" ")] = chances.get(token.strip(" "), 0) + math.exp(min(logprob, 0))
    return {token: math.log(chance) for token, chance in chances.items() if chance}


@dataclass(frozen=True, slots=True)
class Comparison:
    method: Method
    distances: Sequence[float]
    """At each place."""

    @property
    def distance(self) -> float:
        return fmean(self.distances)

    @property
    def is_damage(self) -> bool:
        return self.distance >= DAMAGE[self.method]


def compare(one: Sequence[Reading], other: Sequence[Reading]) -> Comparison:
    sides = has_probabilities(one) + has_probabilities(other)
    method: Method = ("tokens", "margins", "probabilities")[sides]
    measure = {"tokens": _tokens_differ, "margins": _margin, "probabilities": _mean_change}[method]
    pairs = list(zip(one, other, strict=True))
    gaps = sum(not (a and b) for a, b in pairs)
    of_a_gap = LARGEST_CHANGE if gaps > MOST_GAPS * len(pairs) else 0
    distances = [measure(a, b) if a and b else of_a_gap for a, b in pairs]
    return Comparison(method, distances)


def has_probabilities(readings: Sequence[Reading]) -> bool:
    return any(len(reading) > 1 for reading in readings)


def likeliest(reading: Reading) -> str:
    return max(reading, key=reading.__getitem__, default="")


def _mean_change(one: Reading, other: Reading) -> float:
    """In log-probability, weighted by probability. A token that one side lacks is put at that side's least likely."""
    floors = min(one.values()), min(other.values())
    pairs = [(one.get(token, floors[0]), other.get(token, floors[1])) for token in one.keys() | other.keys()]
    weights = [math.exp(a) + math.exp(b) for a, b in pairs]
    return fmean([min(abs(a - b), LARGEST_CHANGE) for a, b in pairs], weights)


def _margin(one: Reading, other: Reading) -> float:
    """How much likelier the side with probabilities finds its own best token than the other side's."""
    full, greedy = (one, other) if len(one) > len(other) else (other, one)
    return min(max(full.values()) - full.get(likeliest(greedy), min(full.values())), LARGEST_CHANGE)


def _tokens_differ(one: Reading, other: Reading) -> float:
    return likeliest(one) != likeliest(other)
