"""How a stream of bytes divides into frames."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from garblegate.errors import UpstreamUnavailable

LARGEST_FRAME = 64 << 20
PLAIN_EVENT = re.compile(rb"(?:event: .*+\n)?data: (.*+)\n\n")


@dataclass(frozen=True, slots=True)
class Framing:
    content_type: str
    boundary: re.Pattern[bytes]
    payload: Callable[[bytes], bytes]
    template: bytes
    comment: bytes


def _event_data(frame: bytes) -> bytes:
    if plain := PLAIN_EVENT.fullmatch(frame):
        return plain[1]
    lines = frame.removeprefix(b"\xef\xbb\xbf").splitlines()
    data = [line[5:].strip() for line in lines if line.startswith(b"data:")]
    # OpenVINO Model Server sends its error as bare JSON, and older llama-servers under a field of their own.
    errors = [line for line in lines if line.startswith(b'{"error"')]
    errors += [b'{"error":%b}' % line[6:] for line in lines if line.startswith(b"error:")]
    return errors[0] if errors else b"\n".join(data)


SSE = Framing("text/event-stream", re.compile(rb"\n\r?\n|\r\r"), _event_data, b"data: %b\n\n", b": keep-alive\n\n")
NDJSON = Framing("application/x-ndjson", re.compile(rb"\n"), bytes.strip, b"%b\n", b"")
WHOLE = Framing("application/json", re.compile(rb"(?!)"), bytes.strip, b"%b", b"")
"""One frame, which only the end of the stream ends."""


class Splitter:
    """Gives the same frames, with every byte in them, wherever the network split the stream."""

    def __init__(self, framing: Framing) -> None:
        self._search = framing.boundary.search
        self._ending = framing.template.partition(b"%b")[2]
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """No data means the end of the stream, which ends the last frame too."""
        buffer = self._buffer
        if not buffer and (ending := self._ending) and b"\r" not in data:  # nearly always, and far cheaper
            *whole, rest = data.split(ending)
            if not rest:
                return [frame + ending for frame in whole]
        searched = max(0, len(buffer) - 2)
        buffer += data
        frames, start = [], 0
        while boundary := self._search(buffer, max(start, searched)):
            frames.append(bytes(buffer[start : boundary.end()]))
            start = boundary.end()
        del buffer[:start]
        if len(buffer) > LARGEST_FRAME:
            buffer.clear()
            raise UpstreamUnavailable(f"sent a frame of more than {LARGEST_FRAME >> 20} MiB")
        return frames if data or not buffer else [self.drain()]

    def drain(self) -> bytes:
        """What has not become a frame."""
        rest = bytes(self._buffer)
        self._buffer.clear()
        return rest
