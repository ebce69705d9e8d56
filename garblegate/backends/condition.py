"""Whether a back end is there, as its replies to our polls and to clients' requests show."""

import time
from typing import Literal

from garblegate.backends.keys import REFUSALS

State = Literal["unknown", "up", "down", "hanging", "refusing", "failing"]
ERRORS_TO_FAIL = 2  # of clients' requests in a row. One may be the request's own doing


class Condition:
    def __init__(self, has_own_key: bool) -> None:
        self.state: State = "unknown"
        self.detail = ""
        """Completes "The back end ..."."""
        self.since = time.time()
        self._has_own_key = has_own_key
        self._takes_clients_keys = False
        """It turns our polls away for want of a key, and serves clients who bring one."""
        self._is_poll_refused = False
        self._request_errors = 0

    def note_failure(self, reason: str, timed_out: bool) -> None:
        self._request_errors = 0  # whatever comes back starts afresh
        self._become("hanging" if timed_out else "down", reason)

    def note_poll(self, status: int) -> None:
        self._is_poll_refused = status in REFUSALS
        self._takes_clients_keys &= self._is_poll_refused
        if status >= 500 or (self._is_poll_refused and not self._takes_clients_keys):
            self._request_errors = 0
            self._note_error(status)
        elif self._request_errors < ERRORS_TO_FAIL:
            self._become("up")

    def note_request(self, status: int) -> None:
        if status < 300:
            self._request_errors, self._takes_clients_keys = 0, self._is_poll_refused
            self._become("up")
        elif status >= 500 or (status in REFUSALS and self._has_own_key):
            self._request_errors += 1
            if self._request_errors >= ERRORS_TO_FAIL:
                self._note_error(status)

    def _note_error(self, status: int) -> None:
        self._become("refusing" if status in REFUSALS else "failing", f"answers with HTTP {status}")

    def _become(self, state: State, detail: str = "") -> None:
        if state != self.state:
            self.since = time.time()
        self.state, self.detail = state, detail
