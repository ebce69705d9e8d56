"""Frames that wait, in order, until all their text is safe."""

from collections import deque
from typing import Protocol

from garblegate.errors import UpstreamUnavailable
from garblegate.wire.deltas import Frame

MOST_HELD_BYTES = 256 << 20  # a tool call of a million tokens, each in a frame of its own


class Judged(Protocol):
    @property
    def safe(self) -> int: ...


Mark = tuple[Judged, int]
"""A text, and how much of it must be safe before a frame may leave."""


class HeldFrames:
    def __init__(self) -> None:
        self._queue: deque[tuple[Frame, list[Mark]]] = deque()
        self._bytes = 0

    def add(self, frame: Frame, marks: list[Mark]) -> None:
        self._queue.append((frame, marks))
        self._bytes += len(frame.raw)
        if self._bytes > MOST_HELD_BYTES:
            raise UpstreamUnavailable(f"sent more than {MOST_HELD_BYTES >> 20} MiB that could not be released")

    def frames(self) -> list[Frame]:
        return [frame for frame, _ in self._queue]

    def take_all(self) -> list[Frame]:
        return self._take(len(self._queue))

    def take_safe(self) -> list[Frame]:
        """Frames without text leave with the next text, so a reply neither starts nor finishes on trust."""
        count = 0
        for position, (frame, marks) in enumerate(self._queue, 1):
            for text, offset in marks:
                if text.safe < offset:
                    return self._take(count)
            if marks or frame.is_progress:
                count = position
        return self._take(count)

    def _take(self, count: int) -> list[Frame]:
        frames = [self._queue.popleft()[0] for _ in range(count)]
        self._bytes = self._bytes - sum([len(frame.raw) for frame in frames]) if self._queue else 0
        return frames
