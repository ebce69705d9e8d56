"""Detectors read a text in blocks, which end at the same characters however the text arrived."""

from collections.abc import Iterator

BLOCK = 32  # characters: about eight tokens of English
DENSE_BLOCK = 16  # about as many tokens in a script that takes several bytes a character
DENSE_BYTES = 2.5  # a character, on average. Chinese takes 3, and Russian under 2


def blocks_of(text: str) -> Iterator[str]:
    """Whole blocks, and last whatever is left, if only an empty string."""
    start = 0
    while start <= len(text):
        opening = text[start : start + DENSE_BLOCK].encode(errors="replace")
        size = DENSE_BLOCK if len(opening) >= DENSE_BYTES * DENSE_BLOCK else BLOCK
        yield text[start : start + size]
        start += size
