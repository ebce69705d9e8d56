"""Ends the storm of a client that sends a failed request again and again.

Coding agents retry any 5xx and any broken stream, whatever `x-should-retry` says, and stop at a 400. So a request that
ends in garbage twice running gets its second error under that status. If the second came too late for a status, in
mid-stream, the third sending gets it at once.
"""

import time
from dataclasses import dataclass

from garblegate.errors import GarbledOutput, GarblegateError
from garblegate.exchange.headers import MODE_HEADER
from garblegate.steps import Headers, header
from garblegate.wire.request import Request

REMEMBERED_SECONDS = 60  # agents wait for less before their first retries
MOST_REMEMBERED = 256


@dataclass(frozen=True, slots=True)
class Failure:
    until: float
    undelivered: GarbledOutput | None
    """The second error, if the client could not be told that it is final."""


class Repeats:
    def __init__(self) -> None:
        self._failures: dict[int, Failure] = {}

    def check(self, request: Request, headers: Headers) -> bool:
        """Returns whether this request has just ended in garbage. Raises the error that its client is still owed."""
        failure = self._failures.pop(_key(request, headers), None) if self._failures else None
        if failure is None or failure.until < time.monotonic():
            return False
        if failure.undelivered:
            raise failure.undelivered
        return True

    def note_error(
        self, request: Request, headers: Headers, error: GarblegateError | None, was_in_stream: bool
    ) -> None:
        if not isinstance(error, GarbledOutput):
            return
        is_owed = error.status == error.final_status and was_in_stream
        failure = Failure(time.monotonic() + REMEMBERED_SECONDS, _without_text(error) if is_owed else None)
        self._failures[_key(request, headers)] = failure
        if len(self._failures) > MOST_REMEMBERED:
            del self._failures[next(iter(self._failures))]


def _key(request: Request, headers: Headers) -> int:
    """Not of the bytes, since a client may write the same fields in another order. `headers` are as they came."""
    sender = [header(headers, name) for name in ("authorization", "x-api-key", MODE_HEADER)]
    settings = request.document | request.format.sampling(request.document)
    plain = frozenset((name, value) for name, value in settings.items() if isinstance(value, str | int | float))
    return hash((request.path, len(request.body), request.context.prompt, plain, *sender))


def _without_text(error: GarbledOutput) -> GarbledOutput:
    copy = GarbledOutput(*error.args)
    copy.status, copy.onset, copy.details = error.status, error.onset, error.details
    return copy
