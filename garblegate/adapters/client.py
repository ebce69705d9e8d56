"""Questions of our own to a back end: what it is, how much it holds, whether it is well."""

from collections.abc import Callable
from typing import TypeVar

from garblegate.errors import Postponed, ReplyTooLarge, TimedOut, UpstreamUnavailable
from garblegate.steps import Body, Do, Head, Headers, OnTick, Send, Steps, computed
from garblegate.wire.documents import Json, as_body, has_spans
from garblegate.wire.receiving import WholeReply, receive_bytes, receive_head, receive_whole

NOT_NOW = (429, 502, 503, 504)
QUICK = 3.0  # seconds, for what needs no model
SLOW = 900.0  # for what a waiting client needs, and may take the reading of its whole prompt

T = TypeVar("T")


class BackendClient:
    """Each method raises `UpstreamUnavailable` if no reply comes."""

    def __init__(
        self,
        backend: str,
        headers: Headers,
        note_lost: Callable[[str], None],
        on_tick: OnTick,
        must_give_way: Callable[[], bool] | None = None,
    ) -> None:
        """A question raises `Postponed` in place of being asked, while it `must_give_way`."""
        self._must_give_way = must_give_way
        self._backend = backend
        self._note_lost = note_lost
        self._headers = headers
        self._on_tick = on_tick

    def get(self, path: str) -> Steps[Json]:
        """Empty unless the reply is a success."""
        reply = yield from self.call("GET", path)
        if reply.head.status in NOT_NOW:
            raise TimedOut(f"answered {path} with HTTP {reply.head.status}")
        return reply.json if reply.head.status == 200 else {}

    def post(self, path: str, document: Json, timeout: float = SLOW) -> Steps[WholeReply]:
        return (yield from self.call("POST", path, (yield from body_of(document)), timeout=timeout))

    def count_tokens(self, path: str, document: Json) -> Steps[int | None]:
        """For a route that answers with an array of tokens alone. That is larger than their text, so is not kept."""
        return (yield from self._exchange("POST", path, (yield from body_of(document)), [], SLOW, _count_items))

    def pause(self) -> Steps[None]:
        """For about a second."""
        tick = yield Do.RECEIVE
        yield from self._on_tick(tick.now)

    def call(
        self, method: str, path: str, body: Body = b"", more_headers: Headers | None = None, timeout: float = QUICK
    ) -> Steps[WholeReply]:
        return self._exchange(method, path, body, more_headers or [], timeout, receive_whole)

    def _exchange(
        self,
        method: str,
        path: str,
        body: Body,
        more_headers: Headers,
        timeout: float,
        receive: Callable[[Head, OnTick], Steps[T]],
    ) -> Steps[T]:
        if self._must_give_way and self._must_give_way():
            raise Postponed
        first_tick: float | None = None

        def on_tick(now: float) -> Steps[None]:
            nonlocal first_tick
            first_tick = now if first_tick is None else first_tick
            if now - first_tick >= timeout - 1:
                raise TimedOut(f"did not answer {path} in {timeout:g} seconds")
            yield from self._on_tick(now)

        yield Send(self._backend, path, self._headers + more_headers, body, method, timeout)
        try:
            reply = yield from receive((yield from receive_head(on_tick)), on_tick)
        except UpstreamUnavailable as failure:
            if not isinstance(failure, TimedOut | ReplyTooLarge):
                self._note_lost(failure.message)
            yield Do.CLOSE
            raise
        yield Do.CLOSE
        return reply


def body_of(document: Json) -> Steps[Body]:
    return computed(lambda: as_body(document), has_spans(document))


def _count_items(head: Head, on_tick: OnTick) -> Steps[int | None]:
    commas, is_empty = 0, False
    while data := (yield from receive_bytes(on_tick)):
        commas += data.count(b",")
        is_empty |= b"[]" in data
    return commas + 1 if head.status == 200 and not is_empty else None
