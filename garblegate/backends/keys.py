"""Which keys a back end has accepted, so that no other serves a client whom it would turn away."""

import hashlib
import math
import re
import time

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime
from garblegate.errors import UpstreamUnavailable
from garblegate.steps import Headers, Steps, header
from garblegate.wire import CHAT
from garblegate.wire.receiving import WholeReply

CREDENTIAL_HEADER = re.compile(r"auth|(?<!idempotency-)key|token|secret|cookie|credential", re.IGNORECASE)
REFUSALS = (401, 403)
EMPTY_BODY_ERRORS = (400, 415, 422, 500)  # llama-server answers a body that is not JSON with 500
MOST_KEYS = 1024  # an open back end accepts any number
ASK_AGAIN_SECONDS = 5
FRESH_SECONDS = 60  # for which an accepted key is not asked about again, and so the most that a revoked one lasts


class KnownKeys:
    """Only digests are kept."""

    def __init__(self) -> None:
        self.is_open: bool | None = None
        """Whether it serves a client with no key. None until it has been asked."""
        self.ask_at = 0.0
        """When to ask that."""
        self._accepted_at: dict[bytes, float] = {}

    def note_status(self, headers: Headers, path: str, status: int) -> None:
        """Of a client's own request, which can be made to fail before its key is looked at."""
        if 200 <= status < 300:
            self.note_accepted(headers, path)
        elif status in REFUSALS:
            self.note_refused(headers, path)

    def note_accepted(self, headers: Headers, path: str) -> None:
        digest = _digest(headers, path)
        self._accepted_at.pop(digest, None)
        self._accepted_at[digest] = time.monotonic()
        if len(self._accepted_at) > MOST_KEYS:
            del self._accepted_at[next(iter(self._accepted_at))]

    def note_refused(self, headers: Headers, path: str) -> None:
        self._accepted_at.pop(_digest(headers, path), None)
        if self.is_open is False:
            return
        if header(headers, "origin"):  # it may have refused only the page, so it is asked again
            self.ask_at = 0
        else:
            self._accepted_at.clear()  # they were accepted when any would be
            self.is_open = False

    def note_reply_without_key(self, reply: WholeReply | None) -> None:
        self.ask_at = math.inf
        if reply and reply.head.status in REFUSALS:
            self.note_refused([], "")
        elif reply and is_past_the_key_check(reply):
            self.is_open = True
        else:
            self.ask_at = time.monotonic() + ASK_AGAIN_SECONDS

    def note_unreachable(self) -> None:
        """It may come back with other rules. Until then the old ones hold."""
        if self.is_open is not None:
            self.ask_at = min(self.ask_at, time.monotonic() + 1)

    def is_fresh(self, headers: Headers, path: str) -> bool:
        accepted_at = self._accepted_at.get(_digest(headers, path))
        return accepted_at is not None and time.monotonic() - accepted_at < FRESH_SECONDS

    def was_accepted(self, headers: Headers, path: str) -> bool:
        """For when the back end cannot say: whether it would have accepted this key when it last could."""
        return bool(self.is_open) or _digest(headers, path) in self._accepted_at


def present_key(client: BackendClient, runtime: Runtime, path: str) -> Steps[WholeReply | None]:
    """A chat with no body generates nothing. Listings will not do, since some runtimes leave them open."""
    _, mark, query = path.partition("?")
    try:
        return (yield from client.call("POST", runtime.path_of(CHAT) + mark + query))
    except UpstreamUnavailable:
        return None


def is_past_the_key_check(reply: WholeReply) -> bool:
    """A runtime complains of the empty body in JSON. An HTTP layer that balks before any key is checked does not."""
    return 200 <= reply.head.status < 300 or (reply.head.status in EMPTY_BODY_ERRORS and bool(reply.json))


def _digest(headers: Headers, path: str) -> bytes:
    credentials = sorted((name.lower(), value) for name, value in headers if CREDENTIAL_HEADER.search(name))
    return hashlib.sha256(ascii((credentials, path.partition("?")[2])).encode()).digest()
