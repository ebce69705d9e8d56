"""For each character: how common the n-grams that end in it are in healthy text, and how lately this text had them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from garblegate.detectors.learned import Floats

ORDERS = (1, 2, 3, 4, 5, 7, 9, 12)
HISTORY = ORDERS[-1] - 1
TABLE_BITS = 22
LEVELS = 16
CLASSES = 32
FEATURES = 2 * len(ORDERS)
MEMORY_BITS = 13
LONGEST_BLOCK = 32

# One matrix product hashes every order: column j holds an odd multiplier for each of the last ORDERS[j] characters.
MULTIPLIERS = np.array(
    [
        [pow(0x9E3779B97F4A7C15, 17 * order + place + 1, 2**64) * (HISTORY - place < order) for order in ORDERS]
        for place in range(HISTORY + 1)
    ],
    np.uint64,
).view(np.int64)
WINDOWS = np.add.outer(np.arange(LONGEST_BLOCK), np.arange(HISTORY + 1))
PLACES = np.repeat(np.arange(LONGEST_BLOCK), len(ORDERS) // 2).reshape(LONGEST_BLOCK, -1)
# Both are read with clipping, so that whatever is out of range means "never seen".
COMMONNESS = np.append(np.linspace(0.25, 1, LEVELS), 0).astype(np.float32)
NEARNESS = np.concatenate([[0], 1 - np.log(np.arange(1, 4096)) / 11, [0]]).astype(np.float32)
# As arrays, which numpy would otherwise make of them at every use.
TO_SLOT, TO_MASK, TO_MEMORY = (np.array(bits, np.int64) for bits in (64 - TABLE_BITS, 24, 64 - MEMORY_BITS))


@dataclass(frozen=True, slots=True)
class Lexicon:
    """The table has a slot for each n-gram that healthy text often has: its level, masked with part of its hash."""

    lowercase: NDArray[np.int64]
    classes: NDArray[np.int64]
    table: NDArray[np.uint16]


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def slots_and_masks(hashes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    return hashes >> TO_SLOT, (hashes >> TO_MASK).astype(np.uint16)


class Ngrams:
    """Reads one text, block by block."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._history = "\n" * HISTORY
        self._memory = np.zeros(1 << MEMORY_BITS, np.int64)
        self._offset = 0

    def read(self, block: str) -> tuple[Floats, NDArray[np.int64]]:
        """A row of features for each character, and the class of each with the one before it."""
        lexicon, size, window = self._lexicon, len(block), self._history + block
        self._history = window[-HISTORY:]
        points = code_points(window)
        hashes = lexicon.lowercase.take(points, mode="clip").take(WINDOWS[:size]).dot(MULTIPLIERS)
        slots, masks = slots_and_masks(hashes)
        commonness = COMMONNESS.take(lexicon.table.take(slots) ^ masks, mode="clip")

        # A stamp is a hash plus an offset. Two stamps of one n-gram differ by a distance, and others by noise.
        remembered = hashes[:, 1::2].copy()
        slots, stamps = remembered >> TO_MEMORY, remembered + (PLACES[:size] + self._offset)
        before = NEARNESS.take(stamps - self._memory.take(slots), mode="clip")
        self._memory[slots] = stamps
        within = NEARNESS.take(self._memory.take(slots) - stamps, mode="clip")
        self._offset += size

        classes = lexicon.classes.take(points, mode="clip")
        pairs = classes[HISTORY - 1 : -1] * CLASSES + classes[HISTORY:]
        return np.concatenate((commonness, before, within), axis=1), pairs
