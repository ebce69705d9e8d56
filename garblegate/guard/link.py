"""Questions of our own to a back end: what it is, how much it holds, whether it is well."""

from typing import TYPE_CHECKING

from garblegate.errors import TimedOut, UpstreamUnavailable
from garblegate.guard.messages import Do, Headers, Send, Steps
from garblegate.guard.receiving import OnTick, WholeReply, receive_body, receive_head
from garblegate.wire.documents import Json, dump

if TYPE_CHECKING:
    from garblegate.guard.backend import Backend

QUICK = 3.0  # seconds, for what needs no model
SLOW = 900.0


class Link:
    """Each method raises `UpstreamUnavailable` if no reply comes."""

    def __init__(self, backend: "Backend", headers: Headers, on_tick: OnTick | None = None) -> None:
        self.backend = backend
        self._headers = headers
        self._on_tick = on_tick

    def get(self, path: str) -> Steps[Json]:
        """Empty unless the reply is a success."""
        reply = yield from self.call("GET", path)
        if reply.head.status in (429, 502, 503, 504):
            raise TimedOut(f"answered {path} with HTTP {reply.head.status}")
        return reply.json if reply.head.status == 200 else {}

    def post(self, path: str, document: Json, timeout: float = SLOW) -> Steps[WholeReply]:
        return (yield from self.call("POST", path, dump(document), timeout=timeout))

    def pause(self) -> Steps[None]:
        """For about a second."""
        tick = yield Do.RECEIVE
        if self._on_tick:
            yield from self._on_tick(tick.now)

    def call(
        self, method: str, path: str, body: bytes = b"", more_headers: Headers | None = None, timeout: float = QUICK
    ) -> Steps[WholeReply]:
        first_tick: float | None = None

        def on_tick(now: float) -> Steps[None]:
            nonlocal first_tick
            first_tick = now if first_tick is None else first_tick
            if now - first_tick >= timeout - 1:
                raise TimedOut(f"did not answer {path} in {timeout:g} seconds")
            if self._on_tick:
                yield from self._on_tick(now)

        yield Send(self.backend.name, path, self._headers + (more_headers or []), body, method, timeout)
        try:
            reply = WholeReply((yield from receive_head(on_tick)), (yield from receive_body(on_tick)))
        except UpstreamUnavailable as failure:
            if not isinstance(failure, TimedOut):
                self.backend.note_unreachable()
            yield Do.ABORT
            raise
        self.backend.reachable = True
        yield Do.ABORT
        return reply
