"""One try on one back end: sends the request, passes the reply through the judge, and says what happened."""

from contextlib import suppress
from time import monotonic
from typing import TypeVar

from garblegate.adapters.client import body_of
from garblegate.errors import (
    ContextLengthExceeded,
    CoverageDegraded,
    DefectiveOutput,
    Flaw,
    GarbledOutput,
    GarblegateError,
    Unfaithful,
    UpstreamUnavailable,
)
from garblegate.exchange.defects import frames_before, is_worth_a_retry
from garblegate.exchange.overflow import find_hidden_overflow
from garblegate.exchange.results import (
    Answered,
    AttemptResult,
    Cut,
    Defective,
    ErrorReply,
    Failed,
    Overflowed,
    Refused,
    Skipped,
)
from garblegate.exchange.route import Route
from garblegate.exchange.silence import SILENCE, SilenceWatch
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.exchange.writer import Writer
from garblegate.judge.flaws import Flaws
from garblegate.judge.reply import ReplyJudge
from garblegate.judge.thoughts import is_unfinished_thought
from garblegate.steps import Body, Do, Head, OnTick, Send, Steps, computed, ignore_ticks
from garblegate.wire.deltas import Frame
from garblegate.wire.documents import JSON_TYPE, LARGE_REPLY, has_spans
from garblegate.wire.framing import SSE, WHOLE, Splitter
from garblegate.wire.receiving import WholeReply, receive_bytes, receive_head, receive_whole
from garblegate.wire.request import Request, not_json

E = TypeVar("E", bound=GarblegateError)

LONGEST_TRAILER = 4096  # bytes after the final event. No runtime sends more than a line there


class Attempt:
    def __init__(self, request: Request, route: Route, sending: UpstreamRequest, writer: Writer) -> None:
        self.sending = sending
        self.model = ""
        """As the reply names it."""
        self.judge: ReplyJudge | None = None
        """None until the request has been sent."""
        self.flaws = Flaws()
        self.lost_connection = False
        self.first_token_at = 0.0
        self.first_release_at = 0.0
        self.longest_hold = 0.0
        self._request = request
        self._route = route
        self._writer = writer
        self._on_tick: OnTick = ignore_ticks
        self._silence: SilenceWatch | None = None
        self._splitter = Splitter(WHOLE)
        self._unread: list[bytes] = []
        self._unwritten: list[Frame] = []
        """Frames that the judge has released, and that will leave together."""
        self._is_whole_reply = True
        self._last_relayed = b""
        self._has_begun = False
        self._has_ended = False
        self._held_since = 0.0
        self._shown_before = 0, 0

    @property
    def pieces(self) -> int:
        return self.judge.pieces if self.judge else 0

    @property
    def degraded(self) -> bool:
        return self.sending.degraded or bool(self.judge and self.judge.degraded)

    @property
    def failed_plugins(self) -> list[str]:
        return self.sending.failed_plugins + (self.judge.failed_detectors if self.judge else [])

    @property
    def has_relayed_all(self) -> bool:
        """For observing. A client may leave as soon as it has the final event, before we have read that."""
        if self._has_ended or (self.judge and self.judge.is_whole):
            return True
        with suppress(UpstreamUnavailable):
            frames = Splitter(self.sending.format.framing).feed(self._last_relayed)
            return any(self.sending.format.decode(raw).is_final for raw in frames[-2:])
        return False

    def run(self, preparation: Steps[None]) -> Steps[AttemptResult]:
        """The connection to the back end is left open, for the planner to close or to read to its end."""
        result = yield from self._run(preparation)
        came_to_nothing = isinstance(result, Failed | Cut) and self._has_begun and not self.pieces
        if came_to_nothing and self._writer.holds_back:
            reported = result.error.overflow if isinstance(result, Failed) else None
            if overflow := reported or (yield from find_hidden_overflow(self.sending)):
                return Overflowed(overflow)
        return result

    def _run(self, preparation: Steps[None]) -> Steps[AttemptResult]:
        try:
            yield from self._prepare(preparation)
            return (yield from self._send_and_read())
        except GarbledOutput as verdict:
            return self._cut(verdict)
        except DefectiveOutput as error:
            return (yield from self._give_up_for(error.defect))
        except UpstreamUnavailable as error:
            return Failed(_without_frames(error))
        except Unfaithful as error:
            return Skipped(error.message)
        except ContextLengthExceeded as error:
            return Overflowed(_without_frames(error))
        except GarblegateError as error:
            return Refused(_without_frames(error))

    def relay_rest(self) -> Steps[None]:
        """For observing: whatever the judge has not read goes to the client too."""
        while self._unread or not self._has_ended:
            unread, self._unread = self._unread, []
            for raw in unread:
                with suppress(UpstreamUnavailable):
                    self._writer.note_received((yield from self._decode(raw)))
            if not self._has_ended:
                with suppress(UpstreamUnavailable):
                    self._unread = yield from self._receive_frames()

    def relay_trailer(self) -> Steps[None]:
        """Some runtimes send a little more after the final event, such as `[DONE]` in a format that has none."""
        if not self._writer.is_verbatim or self._is_whole_reply:
            return
        trailer = b"".join(self._unread) + self._splitter.drain()
        while len(trailer) <= LONGEST_TRAILER and isinstance(data := (yield Do.RECEIVE), bytes) and data:
            trailer += data
        if 0 < len(trailer) <= LONGEST_TRAILER:
            yield trailer

    def _prepare(self, preparation: Steps[None]) -> Steps[None]:
        try:
            yield from preparation
        except ValueError as error:
            if not has_spans(self._request.document):
                raise
            raise not_json(error) from None  # a large part is parsed only when it is needed

    def _send_and_read(self) -> Steps[AttemptResult]:
        request, sending, backend = self._request, self.sending, self.sending.target.backend
        body = yield from self._body()
        self._shown_before = self._writer.shown.characters, self._writer.shown.reasoning_characters
        backend.note_request(sending.target.model, sending.runtime.load_options(sending.document))
        backend.streams += 1
        try:
            is_busy = backend.is_busy() and sending.streams and self._writer.holds_back
            yield Send(backend.name, sending.path, sending.target.headers, body, is_busy=is_busy)
            # The detectors are set up while the back end reads the prompt.
            in_thought = is_unfinished_thought(self._writer.shown.content or "")
            plugins = self._route.policy.plugins
            if sending.rejects_defects:
                self.flaws = Flaws(self._is_worth_a_retry)
            judge = self.judge = ReplyJudge(
                request, sending.format, sending.context, plugins, sending.on_appeal, in_thought, self.flaws
            )
            if self._writer.holds_back:
                self._silence = SilenceWatch(request, sending, judge, self._route.policy)
                self._on_tick = self._watch_the_time
            head = yield from self._receive_head()
            if not 200 <= head.status < 300:
                return (yield from self._read_error(head))
            yield from self._begin(head)
            if self._route.mode != "off":
                yield from self._read_answer(head, judge)
            return Answered()
        finally:
            backend.streams -= 1
            backend.note_cached(len(request.body))

    def _body(self) -> Steps[Body]:
        if self.sending.document is not self._request.document:
            return (yield from body_of(self.sending.document))
        body = self._request.body
        return body if isinstance(body, bytes) else [body]

    def _receive_head(self) -> Steps[Head]:
        target = self.sending.target
        try:
            head = yield from receive_head(self._on_tick)
        except UpstreamUnavailable as failure:
            target.backend.note_lost(failure.message)
            raise
        target.backend.condition.note_request(head.status)
        if target.is_first and len(self._route.targets) > 1:
            target.backend.keys.note_status(target.headers, self.sending.path, head.status)
        return head

    def _read_error(self, head: Head) -> Steps[AttemptResult]:
        if not self._writer.holds_back:
            yield from self._begin(head)
            return ErrorReply(WholeReply(head, b"", {}))
        reply = yield from receive_whole(head, self._on_tick)
        overflow = ContextLengthExceeded.read(reply.json)
        return Overflowed(overflow) if overflow else ErrorReply(reply)

    def _begin(self, head: Head) -> Steps[None]:
        """A back end may stream though it was not asked to, or the reverse."""
        self._has_begun = True
        content_type, sending = head.get("content-type"), self.sending
        sending.streams |= content_type.startswith(SSE.content_type)
        if sending.streams and not content_type.startswith(JSON_TYPE):
            self._splitter, self._is_whole_reply = Splitter(sending.format.framing), False
        return self._writer.begin(head, sending)

    def _read_answer(self, head: Head, judge: ReplyJudge) -> Steps[None]:
        try:
            while not judge.is_whole:
                if self._has_ended:
                    yield from self._end_without_final_event(judge)
                    return
                self._unread = yield from self._receive_frames()
                if not self._is_whole_reply:
                    yield from self._read_frames(judge)
                elif self._unread:
                    yield from self._read_whole(head, judge)
        except UpstreamUnavailable:
            yield from judge.read_break()
            raise

    def _end_without_final_event(self, judge: ReplyJudge) -> Steps[None]:
        """Some servers end a whole answer with its finish reason, and send no `[DONE]`."""
        if not (judge.has_finished and self.sending.format.ends_with_done):
            raise UpstreamUnavailable("ended its stream before the final event")
        ending = Frame(b"")
        ending.is_final = True
        released = yield from judge.read(ending)
        self._note_release()
        yield from self._writer.release(released, is_last=True)

    def _receive_frames(self) -> Steps[list[bytes]]:
        try:
            data = yield from receive_bytes(self._on_tick)
        except UpstreamUnavailable:
            self._has_ended = self.lost_connection = True
            raise
        self._has_ended = not data
        if self._silence:
            self._silence.note_bytes()
            return self._splitter.feed(data)
        self._last_relayed = data or self._last_relayed
        if data:
            yield data
        return self._splitter.feed(data)

    def _read_frames(self, judge: ReplyJudge) -> Steps[None]:
        """What one read makes safe leaves in one write, unless it must be rewritten, which can fail."""
        writer, decode, frames = self._writer, self.sending.format.decode, iter(self._unread)
        safe = self._unwritten = []
        try:
            for raw in frames:
                frame = decode(raw)
                if not judge.pieces and self.sending.runtime.is_notice(frame):
                    frame = Frame(raw)
                    frame.is_progress = True
                if not (self.model and self._held_since):
                    self._note_arrival(frame)
                writer.note_received(frame)
                if released := (yield from judge.read(frame)):
                    self._note_release()
                    if writer.is_verbatim:
                        safe += released
                    else:
                        yield from writer.release(released, judge.is_whole)
                if judge.is_whole:
                    break
        except GarblegateError:
            if safe:  # as it would have, had the network split the read
                yield from writer.release(safe, is_last=False)
                self._unwritten = []
            raise
        finally:
            self._unread = list(frames)
        if safe:
            yield from writer.release(safe, judge.is_whole)
            self._unwritten = []

    def _read_whole(self, head: Head, judge: ReplyJudge) -> Steps[None]:
        frame = yield from self._decode(self._unread.pop())
        self.model = self.sending.format.model_of(frame.data or {})
        self._writer.note_received(frame)
        yield from judge.read(frame)
        if not judge.is_whole:
            raise UpstreamUnavailable("left some of the choices out of its reply")
        self._check_coverage()
        yield from self._writer.release_whole(head, frame)

    def _decode(self, raw: bytes) -> Steps[Frame]:
        return computed(lambda: self.sending.format.decode(raw, self._is_whole_reply), len(raw) > LARGE_REPLY)

    def _note_arrival(self, frame: Frame) -> None:
        if frame.data and not self.model:
            self.model = self.sending.format.model_of(frame.data)
        if frame.has_output and not self._held_since:
            self._held_since = monotonic()
            self.first_token_at = self.first_token_at or self._held_since

    def _note_release(self) -> None:
        self._check_coverage()
        if self._held_since:
            now = monotonic()
            self.longest_hold = max(self.longest_hold, now - self._held_since)
            self.first_release_at = self.first_release_at or now
            self._held_since = 0.0

    def _check_coverage(self) -> None:
        if self._route.policy.fail_when_degraded and self._writer.holds_back and self.degraded:
            raise CoverageDegraded

    def _watch_the_time(self, now: float) -> Steps[None]:
        if self._silence:
            yield from self._silence.tick(now)
        if self._request.stream and self.judge and (overdue := self.judge.note_time(now)):
            self._note_release()
            yield from self._writer.release(overdue, is_last=False)
        yield from self._writer.tick(now)

    def _is_worth_a_retry(self, defect: Flaw) -> bool:
        can_continue = self._route.can_continue(self._request)
        return is_worth_a_retry(defect, self._writer.shown, self._frames_before(defect), can_continue)

    def _give_up_for(self, defect: Flaw) -> Steps[Defective]:
        """A client that has the start of a preamble is given the rest, since the next attempt may not continue it."""
        if self._writer.shown.has_answer and (rest := self._frames_before(defect)):
            yield from self._writer.release(rest, is_last=False)
        return Defective(defect)

    def _frames_before(self, defect: Flaw) -> list[Frame] | None:
        unshown = self._unwritten + (self.judge.held_frames() if self.judge else [])
        return frames_before(defect, unshown, self._writer.shown.characters - self._shown_before[0])

    def _cut(self, verdict: GarbledOutput) -> Cut:
        """The judge counts characters from the start of this attempt, and the client from the start of its answer."""
        shown, evidence, judge = self._writer.shown, verdict.evidence, self.judge
        content_before, reasoning_before = self._shown_before
        before, now = (
            (content_before, shown.characters)
            if verdict.is_in_content
            else (reasoning_before, shown.reasoning_characters)
        )
        if verdict.channel == "tool":
            before = now = 0
        verdict.onset += before
        if evidence and self._writer.holds_back:
            evidence.start += before
            evidence.scores = [(end + before, strengths) for end, strengths in evidence.scores]
            evidence.released = now
        # An onset at the very edge of what was shown may well lie a little before it.
        got_out = now > before and verdict.onset <= now and verdict.channel == "content" and verdict.detector != SILENCE
        unshown = self._writer.unshown_frames(judge.held_frames()) if judge and not self._is_whole_reply else []
        has_reasoned = bool(judge and judge.has_reasoned) or bool(
            self.sending.healing and self.sending.healing.channel == "reasoning"
        )
        return Cut(_without_frames(verdict), unshown, verdict.onset - now, got_out, has_reasoned)


def _without_frames(error: E) -> E:
    """A result outlives its attempt, and must not keep the attempt's frames alive."""
    error.__context__ = None
    return error.with_traceback(None)
