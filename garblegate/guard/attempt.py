"""One try on one back end: reads its reply, and passes on what is safe."""

from time import monotonic

from garblegate.errors import CoverageDegraded, GarblegateError, UpstreamUnavailable
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.gate import Gate
from garblegate.guard.messages import Do, Head, Steps, computed
from garblegate.guard.outcome import Outcome
from garblegate.guard.outlet import Outlet
from garblegate.guard.policy import Policy
from garblegate.guard.receiving import WholeReply, bear_with, receive_body, receive_head, receive_whole
from garblegate.guard.silence import Silence
from garblegate.wire.base import Frame
from garblegate.wire.documents import JSON_TYPE, LARGE_REPLY
from garblegate.wire.framing import Splitter

LONGEST_TRAILER = 4096  # bytes after the final event


class Attempt:
    def __init__(self, dispatch: Dispatch, policy: Policy, outlet: Outlet, outcome: Outcome) -> None:
        self._dispatch = dispatch
        self._policy = policy
        self._outlet = outlet
        self._outcome = outcome
        self._gate = Gate(dispatch.format, dispatch.context, dispatch.request, policy.panel)
        self._splitter = Splitter(dispatch.format.framing)
        self._trailer: bytes | None = None
        self._safe: list[Frame] = []
        self._held_since = 0.0
        self._named = False
        self._silence = Silence(dispatch, self._gate, policy)

    def run(self) -> Steps[WholeReply | None]:
        """Returns the back end's refusal, or None once the client has the answer.

        Raises `GarbledOutput` or `UpstreamUnavailable`.
        """
        backend, shown_before = self._dispatch.backend, self._outlet.ledger.tokens
        backend.streams += 1
        try:
            return (yield from self._run())
        except BaseException:
            if self._outcome.result == "abandoned":
                self._outcome.wasted_tokens += self._gate.pieces - (self._outlet.ledger.tokens - shown_before)
            raise
        finally:
            backend.streams -= 1
            self._gate.report_to(self._outcome)

    def _run(self) -> Steps[WholeReply | None]:
        yield from self._dispatch.send(self._dispatch.backend.is_busy)
        self._gate.get_ready()
        try:
            head = yield from receive_head(self._on_tick)
        except UpstreamUnavailable:
            self._dispatch.backend.note_unreachable()
            raise
        self._dispatch.backend.reachable = True
        self._dispatch.note_status(head.status)
        if not 200 <= head.status < 300:
            return (yield from receive_whole(head, self._on_tick))
        self._outlet.begin(head, self._dispatch)
        try:
            # A back end may stream though it was not asked to.
            self._dispatch.streamed |= head.get("content-type").startswith("text/event-stream")
            if self._dispatch.streamed and not head.get("content-type").startswith(JSON_TYPE):
                yield from self._pass_stream()
            else:
                yield from self._pass_whole(head)
        except UpstreamUnavailable:
            yield from self._gate.judge_broken()  # runtimes choke on their own garbage, which is then the cause
            raise
        return None

    def pass_trailer(self) -> Steps[None]:
        """Some runtimes send a little more after the final event, such as `[DONE]` in a format that has none."""
        if self._trailer is None or not self._outlet.verbatim:
            return
        trailer = self._trailer
        while len(trailer) <= LONGEST_TRAILER and isinstance(data := (yield Do.RECEIVE), bytes) and data:
            trailer += data
        if 0 < len(trailer) <= LONGEST_TRAILER:
            yield trailer

    def _pass_stream(self) -> Steps[None]:
        while not self._gate.whole:
            event = yield Do.RECEIVE
            if type(event) is not bytes:
                yield from bear_with(event, self._on_tick)
                continue
            self._silence.note_bytes()
            try:
                yield from self._read(event)
            except GarblegateError:
                yield from self._release()  # as it would have, had the network split the read
                raise
            yield from self._release()
            if not (event or self._gate.whole):
                raise UpstreamUnavailable("ended its stream before the final event")
        yield from self._outlet.complete()

    def _read(self, data: bytes) -> Steps[None]:
        """What one read makes safe leaves in one write, unless it must be rewritten, which can fail."""
        gate, decode = self._gate, self._dispatch.format.decode
        for raw in (frames := iter(self._splitter.feed(data))):
            frame = decode(raw)
            self._named = self._named or self._note_model(frame)
            if not self._held_since and frame.texts:
                self._held_since = monotonic()
                self._outlet.first_token_at = self._outlet.first_token_at or self._held_since
            if gate.admit(frame):
                yield from self._judge()
                if safe := gate.take():
                    self._safe += safe
                    self._outlet.note_hold(self._held_since)
                    self._held_since = 0.0
                if gate.whole:
                    self._trailer = b"".join(frames) + self._splitter.drain()
                if not self._outlet.verbatim:
                    yield from self._release()

    def _release(self) -> Steps[None]:
        if self._safe:
            frames, self._safe = self._safe, []
            yield from self._outlet.release(frames, last=self._trailer is not None)

    def _pass_whole(self, head: Head) -> Steps[None]:
        body = yield from receive_body(self._on_tick)
        frame = yield from computed(lambda: self._dispatch.format.decode(body, whole=True), len(body) > LARGE_REPLY)
        if self._outlet.started or self._dispatch.translate:
            raise UpstreamUnavailable("did not stream its reply")
        self._note_model(frame)
        self._gate.admit(frame)
        yield from self._judge()
        yield from self._outlet.relay(head, body, frame)

    def _judge(self) -> Steps[None]:
        yield from self._gate.judge()
        if self._policy.fail_when_degraded and (self._gate.degraded or self._dispatch.degraded):
            raise CoverageDegraded

    def _note_model(self, frame: Frame) -> bool:
        model = self._dispatch.format.model_of(frame.data) if frame.data else ""
        self._outcome.model = model or self._dispatch.model
        return bool(model)

    def _on_tick(self, now: float) -> Steps[None]:
        yield from self._silence.tick(now)
        yield from self._outlet.tick(now)
