"""One call at a time on a model, with a bounded queue."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from garblegate.errors import InvalidRequest

LONGEST_QUEUE = 64  # more would wait longer than any client does
LONGEST_WAIT = 900  # seconds, as for a first token from a server


def queue_full() -> InvalidRequest:
    return InvalidRequest("queue_full", "Too many calls are waiting for the model, or for too long.", 503)


class CallQueue:
    def __init__(self) -> None:
        self._places = threading.BoundedSemaphore(LONGEST_QUEUE + 1)
        self._turn = threading.Lock()
        self._holder: tuple[int, Callable[[], object] | None] | None = None

    @contextmanager
    def take(self, abandon: Callable[[], object] | None = None) -> Iterator[None]:
        """`abandon` ends a stream that its thread has left unread, which would otherwise wait for itself."""
        if (holder := self._holder) and holder[0] == threading.get_ident():
            if not holder[1]:
                raise InvalidRequest("invalid_request", "The model cannot be called from its own callback.")
            holder[1]()
        if not self._places.acquire(blocking=False):
            raise queue_full()
        try:
            if not self._turn.acquire(timeout=LONGEST_WAIT):
                raise queue_full()
            self._holder = threading.get_ident(), abandon
            try:
                yield
            finally:
                self._holder = None
                self._turn.release()
        finally:
            self._places.release()
