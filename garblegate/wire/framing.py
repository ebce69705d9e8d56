"""How a stream of bytes divides into frames."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from garblegate.errors import UpstreamUnavailable

LARGEST_FRAME = 64 << 20


@dataclass(frozen=True, slots=True)
class Framing:
    content_type: str
    boundary: re.Pattern[bytes]
    payload: Callable[[bytes], bytes]
    template: bytes
    comment: bytes


def _event_data(frame: bytes) -> bytes:
    if frame.startswith(b"data: ") and frame.find(b"\n") == len(frame) - 2:
        return frame[6:-2]
    lines = frame.removeprefix(b"\xef\xbb\xbf").splitlines()
    return b"\n".join(line[5:].strip() for line in lines if line.startswith(b"data:"))


SSE = Framing("text/event-stream", re.compile(rb"\n\r?\n|\r\r"), _event_data, b"data: %b\n\n", b": keep-alive\n\n")


class Splitter:
    """Gives the same frames, with every byte in them, wherever the network split the stream."""

    def __init__(self, framing: Framing) -> None:
        self._search = framing.boundary.search
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """No data means the end of the stream, which ends the last frame too."""
        buffer = self._buffer
        if not buffer and (boundary := self._search(data)) and boundary.end() == len(data):
            return [data]
        searched = max(0, len(buffer) - 2)
        buffer += data
        frames, start = [], 0
        while boundary := self._search(buffer, max(start, searched)):
            frames.append(bytes(buffer[start : boundary.end()]))
            start = boundary.end()
        del buffer[:start]
        if len(buffer) > LARGEST_FRAME:
            raise UpstreamUnavailable(f"sent a frame of more than {LARGEST_FRAME >> 20} MiB")
        return frames if data or not buffer else [bytes(buffer)]
