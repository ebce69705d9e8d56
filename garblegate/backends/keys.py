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
# Each of these comes only after the check of the key. llama-server answers a body that is not JSON with 500.
PAST_THE_KEY_CHECK = {*range(200, 300), 400, 415, 422, 500}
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

    def note_reply(self, headers: Headers, path: str, status: int) -> None:
        digest = _digest(headers, path)
        if status in PAST_THE_KEY_CHECK:
            self._accept(digest)
        elif is_refusal_of_key(headers, status):
            self._accepted_at.pop(digest, None)
            if self.is_open is not False:
                self._accepted_at.clear()  # they were accepted when any would be
            self.is_open = False

    def note_reply_without_key(self, reply: WholeReply | None) -> None:
        status = reply.head.status if reply else 0
        if status in PAST_THE_KEY_CHECK or is_refusal_of_key([], status):
            self.note_reply([], "", status)
            self.is_open, self.ask_at = status in PAST_THE_KEY_CHECK, math.inf
        else:
            self.ask_at = time.monotonic() + ASK_AGAIN_SECONDS

    def note_unreachable(self) -> None:
        """It may come back with other rules. Until then the old ones hold."""
        if self.is_open is not None:
            self.ask_at = min(self.ask_at, time.monotonic() + 1)

    def is_fresh(self, headers: Headers, path: str) -> bool:
        accepted_at = self._accepted_at.get(_digest(headers, path))
        return accepted_at is not None and time.monotonic() - accepted_at < FRESH_SECONDS

    def recall(self, headers: Headers, path: str) -> bool:
        """For when the back end cannot say: whether it would have accepted this key when it last could."""
        digest = _digest(headers, path)
        if accepted := self.is_open or digest in self._accepted_at:
            self._accept(digest)  # so that not every request waits for a back end that is down
        return bool(accepted)

    def _accept(self, digest: bytes) -> None:
        self._accepted_at.pop(digest, None)
        self._accepted_at[digest] = time.monotonic()
        if len(self._accepted_at) > MOST_KEYS:
            del self._accepted_at[next(iter(self._accepted_at))]


def present_key(client: BackendClient, runtime: Runtime, path: str) -> Steps[WholeReply | None]:
    """A chat with no body generates nothing. Listings will not do, since some runtimes leave them open."""
    _, mark, query = path.partition("?")
    try:
        return (yield from client.call("POST", runtime.path_of(CHAT) + mark + query))
    except UpstreamUnavailable:
        return None


def is_refusal_of_key(headers: Headers, status: int) -> bool:
    """To a web page, a 403 is about its origin."""
    return status == 401 or (status == 403 and not header(headers, "origin"))


def _digest(headers: Headers, path: str) -> bytes:
    credentials = sorted((name.lower(), value) for name, value in headers if CREDENTIAL_HEADER.search(name))
    return hashlib.sha256(ascii((credentials, path.partition("?")[2])).encode()).digest()
