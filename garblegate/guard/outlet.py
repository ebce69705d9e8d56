"""The client's side of an exchange: what it has been sent, and so what it can still be sent."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from time import monotonic
from urllib.parse import quote

from garblegate.errors import GarbledOutput, GarblegateError, UpstreamUnavailable
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.headers import for_client
from garblegate.guard.ledger import Ledger
from garblegate.guard.messages import Do, Head, Headers, Steps
from garblegate.guard.outcome import Outcome
from garblegate.wire.base import MALFORMED, WRONG_FORMAT, Frame, Request, Splice
from garblegate.wire.documents import JSON_TYPE, Json, dump


class Outlet:
    def __init__(self, request: Request, outcome: Outcome, keep_alive: float) -> None:
        self._request = request
        self._format = request.format
        self._outcome = outcome
        self._keep_alive = keep_alive
        self._upstream_headers: Headers = []
        self._assembled: Json = {}
        self._splice: Splice | None = None
        self._translate: Callable[[Frame], list[Json]] | None = None
        self._first: Json | None = None
        self._last: Json | None = None
        self._wrote = False
        self._wrote_at = 0.0
        self.first_token_at = 0.0
        self.started = False
        self.error: GarblegateError | None = None
        self.ledger = Ledger(request.format, outcome)
        self._continued = ""
        self._opening = True

    @property
    def verbatim(self) -> bool:
        """Whether the client is getting the present back end's stream as it came."""
        return self._request.stream and not (self._splice or self._translate)

    def begin(self, head: Head, dispatch: Dispatch) -> None:
        """A back end has started to reply. Its frames follow whatever earlier attempts got out."""
        self._upstream_headers = head.headers
        self._translate = dispatch.translate
        self._assembled, self._opening, self._continued = {}, True, self.ledger.content or ""
        self.ledger.begin_attempt(dispatch.own_prompt_tokens)
        if self._first and self._last:
            self._splice = self._format.splice(self._first, self._last)

    def open_untouched(self, head: Head) -> Head:
        return self._head(head.status, for_client(head.headers))

    def note_hold(self, since: float) -> None:
        """Text that came at this time has become safe. Zero stands for frames without text."""
        if since and self._request.stream:
            outcome, now = self._outcome, monotonic()
            outcome.longest_hold = max(outcome.longest_hold, now - since)
            if outcome.first_token_delay is None:
                outcome.first_token_delay = now - self.first_token_at

    def release(self, frames: list[Frame], last: bool) -> Steps[None]:
        try:
            data = self._encode(frames, last) if self._request.stream else self._assemble(frames)
        except MALFORMED:
            raise UpstreamUnavailable(WRONG_FORMAT) from None
        if data:
            self._note_served(last)
            yield from self._write(data)

    def complete(self) -> Steps[None]:
        """The stream has been released to its end."""
        if self._request.stream:
            return
        try:
            reply = self._format.finish_assembly(self._assembled)
            self.ledger.settle([reply])
        except MALFORMED:
            raise UpstreamUnavailable(WRONG_FORMAT) from None
        self._note_served(True)
        yield from self._reply(200, for_client(self._upstream_headers, JSON_TYPE), dump(reply))

    def relay(self, head: Head, body: bytes, frame: Frame | None = None) -> Steps[None]:
        """Pass on a back end's whole reply as it came."""
        self._note_served(frame is not None)
        if frame and frame.data:
            with suppress(*MALFORMED):
                self.ledger.settle([frame.data])
        yield from self._reply(head.status, for_client(head.headers), body)

    def fail(self, error: GarblegateError) -> Steps[None]:
        self.error = error
        error.details["attempts"] = [{"backend": a.backend, "outcome": a.outcome} for a in self._outcome.attempts]
        if self.started:
            yield self._format.error_frame(error, self._last)
            yield Do.BREAK
            return
        # A page may read our error wherever it could have read the answer.
        headers = [pair for pair in self._upstream_headers if pair[0].lower().startswith("access-control-")]
        headers.append(("Content-Type", JSON_TYPE))
        if isinstance(error, GarbledOutput):
            headers.append(("x-should-retry", "false"))
        yield from self._reply(error.status, headers, dump(self._format.error_body(error)))

    def tick(self, now: float) -> Steps[None]:
        """Keep a silent stream alive, where its format has a way to say nothing."""
        comment = self._format.framing.comment
        if self._wrote:
            self._wrote, self._wrote_at = False, now
        elif self._request.stream and comment and now - self._wrote_at >= self._keep_alive:
            yield from self._write(comment)

    def _note_served(self, whole: bool) -> None:
        """Before the last bytes go, because a client that has them may hang up at once."""
        if whole:
            self._outcome.attempts[-1].outcome = "served"
            self._outcome.result = "served" if len(self._outcome.attempts) == 1 else "rescued"

    def _assemble(self, frames: list[Frame]) -> bytes:
        for document in self._documents_of(frames):
            self._format.assemble(self._assembled, document)
        return b""

    def _encode(self, frames: list[Frame], last: bool) -> bytes:
        if self._continued and (last or any(frame.texts for frame in frames)):
            _check_continues(frames, self._continued)
            self._continued = ""
        documents = self._documents_of(frames)
        if self._opening or last:  # usage is only ever at the ends
            self.ledger.settle(documents)
        self.ledger.note_shown(frames)
        self._opening = False
        if documents:
            self._first, self._last = self._first or documents[0], documents[-1]
        if self.verbatim:
            return b"".join([frame.raw for frame in frames])
        done = frames[-1].raw if last and self._format.ends_with_done else b""
        return b"".join(map(self._format.encode, documents)) + done

    def _documents_of(self, frames: list[Frame]) -> list[Json]:
        if self._translate:
            documents = [document for frame in frames for document in self._translate(frame)]
        else:
            documents = [frame.data for frame in frames if frame.data]
        return [spliced for document in documents for spliced in self._splice(document)] if self._splice else documents

    def _write(self, data: bytes) -> Steps[None]:
        if not self.started:
            yield self._head(200, for_client(self._upstream_headers, self._format.framing.content_type))
        self._wrote = True
        yield data

    def _reply(self, status: int, headers: Headers, body: bytes) -> Steps[None]:
        yield self._head(status, [*headers, ("Content-Length", str(len(body)))])
        yield body

    def _head(self, status: int, headers: Headers) -> Head:
        self.started = True
        outcome = self._outcome
        ours = [
            ("x-garblegate-request-id", outcome.id),
            ("x-garblegate-backend", _escaped(outcome.attempts[-1].backend if outcome.attempts else "")),
            ("x-garblegate-model", _escaped(outcome.model[:256])),
            ("x-garblegate-attempts", str(len(outcome.attempts))),
            ("x-garblegate-truncated", outcome.truncated),
        ]
        return Head(status, headers + [pair for pair in ours if pair[1]])


@lru_cache
def _escaped(name: str) -> str:
    return quote(name, "/:@ ", errors="replace")


def _check_continues(frames: list[Frame], shown: str) -> None:
    """A back end may take a prefill and still echo it, or think again from the start."""
    texts = [(channel[0], text) for frame in frames for channel, text in frame.texts]
    if not texts:
        raise UpstreamUnavailable("had nothing to add to the answer, which may not be whole")
    opening = "".join(text for _, text in texts)[:24]
    if any(kind == "reasoning" for kind, _ in texts) or (len(opening) >= 16 and shown.startswith(opening)):
        raise UpstreamUnavailable("started over in place of continuing the answer")
