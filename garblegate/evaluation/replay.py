"""Plays a labelled stream through a guard, and notes what happens."""

from dataclasses import dataclass
from typing import Protocol

from garblegate.detectors.learned import Floats
from garblegate.engines.reference import Reference
from garblegate.errors import GarbledOutput
from garblegate.evaluation.rows import Row
from garblegate.wire.escapes import Unescaper

CHUNK = 4


class Guarding(Protocol):
    def feed(self, chunk: str) -> str: ...

    def finish(self, reason: str) -> str: ...


@dataclass(slots=True)
class Replay:
    row: Row
    cut: GarbledOutput | None = None
    fed: int = 0
    released: int = 0
    first_release: int | None = None
    lag: float = 0
    scored: int = 0
    """Characters that the reference model read."""

    @property
    def caught(self) -> bool:
        """Natural decay often starts before its label, so there a cut anywhere counts."""
        rough = self.row.group == "natural" or not self.row.onset_exact
        return self.cut is not None and (rough or self.fed >= (self.row.onset or 0))

    @property
    def wrong(self) -> bool:
        return self.cut is not None if self.row.onset is None else not self.caught


class MeteredReference(Reference):
    """Counts what the model reads of one text at a time."""

    read = 0
    _previous = ""

    def score(self, passage: str, whole: bool) -> Floats | None:
        has_grown = self.read and passage.startswith(self._previous)
        self.read += len(passage) - len(self._previous) if has_grown else len(passage)
        self._previous = passage
        return super().score(passage, whole)


def replay(row: Row, guard: Guarding) -> Replay:
    """A tool call's arguments are judged with JSON's escapes undone, as in a reply."""
    result, lags = Replay(row), []
    unescape = Unescaper().feed if row.channel == "tool" else str
    try:
        for start in range(0, len(row.text), CHUNK):
            result.fed = min(start + CHUNK, len(row.text))
            result.released += len(guard.feed(unescape(row.text[start : result.fed])))
            lags.append(result.fed - result.released)
            if result.released and result.first_release is None:
                result.first_release = result.fed
        result.released += len(guard.finish(row.finish))
    except GarbledOutput as cut:
        result.cut = cut.with_traceback(None)
    result.first_release = result.first_release or result.fed
    result.lag = sum(lags) / max(len(lags), 1)
    return result
