"""For the tests of a detector plugin."""

import random
from collections.abc import Iterator, Sequence

from garblegate.detectors.hooks import DetectorFactory
from garblegate.errors import GarbledOutput
from garblegate.sdk.guard import Guard

__all__ = ["assert_cut", "assert_passes", "chunkings", "play"]


def chunkings(text: str, random_ones: int = 8) -> Iterator[list[str]]:
    """The text whole, in even pieces of several sizes, and split at random. Always the same ways."""
    for size in (len(text) or 1, 1, 2, 4, 7, 31, 33):
        yield [text[start : start + size] for start in range(0, len(text), size)]
    dice = random.Random(0)
    for _ in range(random_ones):
        cuts = sorted(dice.choices(range(len(text) + 1), k=len(text) // 6))
        yield [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def play(detector: DetectorFactory, text: str, *, prompt: str = "", finish: str = "stop") -> GarbledOutput | None:
    """The detector's cut, if any. Fails if it raises, or if its verdict depends on the chunks or on earlier texts."""
    first, *others = (_play(detector, chunks, prompt, finish) for chunks in chunkings(text))
    for other in others:
        if (other and other.as_json()) != (first and first.as_json()):
            raise AssertionError(f"The same text got two verdicts: {first!r} and {other!r}")
    return first


def assert_cut(detector: DetectorFactory, text: str, *, prompt: str = "", finish: str = "stop") -> GarbledOutput:
    if not (cut := play(detector, text, prompt=prompt, finish=finish)):
        raise AssertionError("The text was not cut")
    return cut


def assert_passes(detector: DetectorFactory, text: str, *, prompt: str = "", finish: str = "stop") -> None:
    if cut := play(detector, text, prompt=prompt, finish=finish):
        raise AssertionError(f"The text was cut: {cut}")


def _play(detector: DetectorFactory, chunks: Sequence[str], prompt: str, finish: str) -> GarbledOutput | None:
    guard, cut = Guard(prompt, detectors=[detector]), None
    try:
        for chunk in chunks:
            guard.feed(chunk)
        guard.finish(finish)
    except GarbledOutput as error:
        cut = error
    if guard.degraded:
        raise AssertionError("The detector raised, or its job did. The log has the traceback")
    return cut
