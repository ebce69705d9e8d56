"""Ends the storm of a client that sends a failed request again and again.

Coding agents retry any 5xx and any broken stream, whatever `x-should-retry` says, and stop at a 400. So a request that
ends in garbage twice running gets its second error under that status. If the second came too late for a status, in
mid-stream, the third sending gets it at once.
"""

import time
import zlib
from dataclasses import dataclass

from garblegate.errors import GarbledOutput, GarblegateError
from garblegate.steps import Buffer

REMEMBERED_SECONDS = 60  # agents wait for less before their first retries
MOST_REMEMBERED = 256
ENDING = 64 << 10  # bytes of a body that tell it from others, beside its length. The newest turn is at the end

Key = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Failure:
    until: float
    undelivered: GarbledOutput | None
    """The second error, if the client could not be told that it is final."""


class Repeats:
    def __init__(self) -> None:
        self._failures: dict[Key, Failure] = {}

    def check(self, body: Buffer, client: str) -> bool:
        """Returns whether this request has just ended in garbage. Raises the error that its client is still owed."""
        failure = self._failures.pop(_key(body, client), None) if self._failures else None
        if failure is None or failure.until < time.monotonic():
            return False
        if failure.undelivered:
            raise failure.undelivered
        return True

    def note_error(self, body: Buffer, client: str, error: GarblegateError | None, was_in_stream: bool) -> None:
        if not isinstance(error, GarbledOutput):
            return
        is_owed = error.status == error.final_status and was_in_stream
        failure = Failure(time.monotonic() + REMEMBERED_SECONDS, _without_text(error) if is_owed else None)
        self._failures[_key(body, client)] = failure
        if len(self._failures) > MOST_REMEMBERED:
            del self._failures[next(iter(self._failures))]


def _key(body: Buffer, client: str) -> Key:
    return len(body), zlib.crc32(body[-ENDING:]), hash(client)


def _without_text(error: GarbledOutput) -> GarbledOutput:
    copy = GarbledOutput(*error.args)
    copy.status, copy.onset, copy.details = error.status, error.onset, error.details
    return copy
