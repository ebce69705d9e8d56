"""The client's side of a request: what it has been sent, and so what it can still be sent.

There is a writer for each way in which a client gets its answer: as a stream, as one document, or untouched.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from garblegate.errors import GarbledOutput, GarblegateError, UpstreamUnavailable
from garblegate.exchange.continuation import check_continues
from garblegate.exchange.delivery import Delivery
from garblegate.exchange.headers import for_client
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.steps import Do, Head, Headers, Steps, at_once
from garblegate.wire import OLLAMA_GENERATE
from garblegate.wire.base import MALFORMED, WRONG_FORMAT
from garblegate.wire.deltas import Frame
from garblegate.wire.documents import JSON_TYPE, Json, dump, object_in
from garblegate.wire.openai_choices import DONE
from garblegate.wire.request import Request
from garblegate.wire.translation import AsOllamaReply, RestOfReply

MOST_UNFOLDED = 8192  # frames. A longer answer is put together as it comes, to save memory, and cannot be rewound
LONGEST_WITHOUT_EVENT = 60  # seconds. LangChain gives up after 120 and Codex after 300, whatever comments come
FOLDED_AT_ONCE = 256  # about a millisecond of work


class Writer(ABC):
    holds_back = True
    """Whether the client gets only what the judge has released."""
    is_verbatim = False
    """Whether the client is getting the present back end's stream as it came."""

    def __init__(self, request: Request, own_headers: Callable[[], Headers]) -> None:
        """`own_headers` gives those that say who is answering."""
        self.shown = Delivery(request.format)
        self.has_started = False
        self.has_answered = False
        """It is set before the last bytes go, because a client that has them may hang up at once."""
        self._request = request
        self._format = request.format
        self._own_headers = own_headers
        self._upstream_headers: Headers = []
        self._rewrite: Callable[[Frame], list[Json]] | None = None
        self._first: Json | None = None
        self._last: Json | None = None
        self._to_continue = ""
        self._is_healing = False
        self._is_first_release = True

    def begin(self, head: Head, sending: UpstreamRequest) -> Steps[None]:
        """A back end has started to answer. Its frames follow whatever earlier attempts got out."""
        self._upstream_headers = head.headers
        self._rewrite = self._rewriter_for(sending)
        self._is_first_release, self._to_continue = True, sending.continues
        self._is_healing = sending.healing is not None
        self.shown.begin_attempt(sending.own_prompt_tokens, sending.is_prefilled)
        return at_once(None)

    def note_received(self, frame: Frame) -> None:  # noqa: B027
        """A frame has come, and has not been judged yet."""

    @abstractmethod
    def release(self, frames: Sequence[Frame], is_last: bool) -> Steps[None]:
        """Raises `UpstreamUnavailable` if the frames cannot be made into the client's reply."""

    def unshown_frames(self, held: list[Frame]) -> list[Frame]:
        """Those of the present attempt that the client has not been given, of which the judge has `held` the last."""
        return held

    def keep(self, frames: Sequence[Frame], more_text: str) -> Steps[None]:
        """Makes these frames of the last attempt a part of the answer, and after them some text of our own."""
        documents = self._take(frames, is_last=False)
        if more_text and self._last:
            documents.append(self._format.text_document(self._last, more_text))
            self.shown.note_text(more_text)
        yield from self._deliver(documents)

    @abstractmethod
    def _deliver(self, documents: list[Json]) -> Steps[None]: ...

    def release_whole(self, head: Head, frame: Frame) -> Steps[None]:
        """An answer that the back end sent in one piece."""
        if self.has_started or self._rewrite:
            raise UpstreamUnavailable("did not stream its reply")
        with suppress(*MALFORMED):
            self.shown.settle_usage([frame.data or {}])
        self.shown.note_shown([frame])
        self.has_answered = True
        yield from self.relay(head, frame.raw)

    def relay(self, head: Head, body: bytes) -> Steps[None]:
        yield from self._write_whole(head.status, for_client(head.headers), body)

    def fail(self, error: GarblegateError) -> Steps[None]:
        if self.has_started:
            yield self._format.error_frame(error, self._last)
            yield Do.BREAK
            return
        # A page may read our error wherever it could have read the answer.
        headers = [pair for pair in self._upstream_headers if pair[0].lower().startswith("access-control-")]
        headers.append(("Content-Type", JSON_TYPE))
        if isinstance(error, GarbledOutput):
            headers.append(("x-should-retry", "false"))
        yield from self._write_whole(error.status, headers, dump(self._format.error_body(error)))

    def tick(self, now: float) -> Steps[None]:
        return at_once(None)

    def _rewriter_for(self, sending: UpstreamRequest) -> Callable[[Frame], list[Json]] | None:
        """What makes the frames of a back end into the next documents of the client's answer, if they need it."""
        if sending.format is OLLAMA_GENERATE and self._format is not OLLAMA_GENERATE and self._last:
            wants_usage = not self._request.stream or bool(
                object_in(self._request.document.get("stream_options")).get("include_usage")
            )
            return RestOfReply(self._format, self._last, wants_usage)
        if sending.format is not self._format:
            return AsOllamaReply(None if sending.target.is_substitute else self._request.document.get("model"))
        if self._first and self._last:
            splice = self._format.splice(self._first, self._last, sending.continues)
            return lambda frame: splice(frame.data) if frame.data else []
        return None

    def _take(self, frames: Sequence[Frame], is_last: bool) -> list[Json]:
        """The client's documents for these frames, which from now on count as shown."""
        if self._to_continue and (is_last or any(frame.has_output for frame in frames)):
            check_continues(frames, self._to_continue, self._is_healing)
            self._to_continue = ""
        try:
            documents = self._documents_of(frames)
            if self._request.stream and (self._is_first_release or is_last):  # usage is only ever at the ends
                self.shown.settle_usage(documents)
        except MALFORMED:
            raise UpstreamUnavailable(WRONG_FORMAT) from None
        self.shown.note_shown(frames)
        self._is_first_release = False
        if documents:
            self._first, self._last = self._first or documents[0], documents[-1]
        return documents

    def _documents_of(self, frames: Sequence[Frame]) -> list[Json]:
        if self._rewrite:
            return [document for frame in frames for document in self._rewrite(frame)]
        return [frame.data for frame in frames if frame.data]

    def _write_whole(self, status: int, headers: Headers, body: bytes) -> Steps[None]:
        yield self._start(status, [*headers, ("Content-Length", str(len(body)))])
        yield body

    def _start(self, status: int, headers: Headers) -> Head:
        self.has_started = True
        return Head(status, headers + self._own_headers())


class StreamWriter(Writer):
    """For a client that streams. It sees one answer, however many attempts wrote it."""

    def __init__(self, request: Request, own_headers: Callable[[], Headers], keep_alive: float) -> None:
        super().__init__(request, own_headers)
        self._keep_alive = keep_alive
        self._wrote_since_tick = False
        self._wrote_at = 0.0
        self._eventful_at = 0.0

    def begin(self, head: Head, sending: UpstreamRequest) -> Steps[None]:
        yield from super().begin(head, sending)
        self.is_verbatim = self._rewrite is None

    def release(self, frames: Sequence[Frame], is_last: bool) -> Steps[None]:
        documents = self._take(frames, is_last)
        if self.is_verbatim:
            data = b"".join([frame.raw for frame in frames])
        else:
            data = b"".join(map(self._format.encode, documents))
            if is_last and self._format.ends_with_done:
                data += DONE
        self.has_answered = is_last
        if data:
            yield from self._write(data)

    def tick(self, now: float) -> Steps[None]:
        """Keeps a silent stream alive, where its format has a way to say nothing."""
        comment = self._format.framing.comment
        if self._wrote_since_tick:
            self._wrote_since_tick, self._wrote_at, self._eventful_at = False, now, now
        elif now - self._eventful_at >= LONGEST_WITHOUT_EVENT and (event := self._sign_of_life()):
            yield from self._deliver([event])
        elif comment and now - self._wrote_at >= self._keep_alive:
            yield from self._write(comment)
            self._wrote_since_tick, self._wrote_at = False, now

    def _sign_of_life(self) -> Json | None:
        return self._format.sign_of_life(self._first, self._last) if self._first and self._last else None

    def _deliver(self, documents: list[Json]) -> Steps[None]:
        if documents:
            yield from self._write(b"".join(map(self._format.encode, documents)))

    def _write(self, data: bytes) -> Steps[None]:
        if not self.has_started:
            yield self._start(200, for_client(self._upstream_headers, self._format.framing.content_type))
        self._wrote_since_tick = True
        yield data


class WholeWriter(Writer):
    """For a client that does not stream. A back end's stream is put together for it.

    Frames count as shown only when they are kept for healing, or when the answer ends. Until then they can be dropped.
    """

    def __init__(self, request: Request, own_headers: Callable[[], Headers]) -> None:
        super().__init__(request, own_headers)
        self._assembled: Json = {}
        self._frames: list[Frame] = []
        self._folded_pieces = 0

    def begin(self, head: Head, sending: UpstreamRequest) -> Steps[None]:
        if not self.shown.tokens:
            self._assembled = {}
        self._frames, self._folded_pieces = [], 0
        return super().begin(head, sending)

    def unshown_frames(self, held: list[Frame]) -> list[Frame]:
        return [] if self._folded_pieces else self._frames + held

    def release(self, frames: Sequence[Frame], is_last: bool) -> Steps[None]:
        self._frames += frames
        if is_last:
            yield from self._deliver(self._take(self._frames, is_last))
            yield from self._finish()
        elif len(self._frames) > MOST_UNFOLDED and not self.shown.tokens:
            self._folded_pieces += sum(frame.has_output for frame in self._frames)
            with _as_wrong_format():
                yield from self._deliver(self._documents_of(self._frames))
            self._frames = []

    def _deliver(self, documents: list[Json]) -> Steps[None]:
        for number, document in enumerate(documents, 1):
            with _as_wrong_format():
                self._format.assemble(self._assembled, document)
            if number % FOLDED_AT_ONCE == 0:
                yield Do.PAUSE

    def _finish(self) -> Steps[None]:
        with _as_wrong_format():
            reply = self._format.finish_assembly(self._assembled)
            self.shown.settle_usage([reply])
        self.shown.pieces += self._folded_pieces
        self.has_answered = True
        yield from self._write_whole(200, for_client(self._upstream_headers, JSON_TYPE), dump(reply))


class RelayWriter(Writer):
    """For observing. The attempt writes each byte as it comes, so here the frames are only counted."""

    holds_back = False

    def begin(self, head: Head, sending: UpstreamRequest) -> Steps[None]:
        self.has_answered = head.status < 300
        yield self._start(head.status, for_client(head.headers))

    def _deliver(self, documents: list[Json]) -> Steps[None]:
        return at_once(None)

    def note_received(self, frame: Frame) -> None:
        self.shown.note_shown([frame])
        with suppress(*MALFORMED):
            self.shown.settle_usage([frame.data or {}])

    def release(self, frames: Sequence[Frame], is_last: bool) -> Steps[None]:
        return at_once(None)

    def release_whole(self, head: Head, frame: Frame) -> Steps[None]:
        return at_once(None)


@contextmanager
def _as_wrong_format() -> Iterator[None]:
    try:
        yield
    except MALFORMED:
        raise UpstreamUnavailable(WRONG_FORMAT) from None
