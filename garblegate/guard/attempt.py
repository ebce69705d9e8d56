"""One try on one back end: reads its reply, and passes on what is safe."""

from dataclasses import dataclass

from garblegate.errors import UpstreamUnavailable
from garblegate.guard.gate import Gate
from garblegate.guard.messages import Do, Event, Failure, Head, Steps, Tick
from garblegate.guard.outcome import Outcome
from garblegate.guard.outlet import Outlet
from garblegate.guard.policy import Policy
from garblegate.wire.base import Frame, Request
from garblegate.wire.documents import JSON_TYPE
from garblegate.wire.framing import LARGEST_FRAME, Splitter


@dataclass(frozen=True, slots=True)
class Refusal:
    """A reply whose status is not a success."""

    head: Head
    body: bytes


class Attempt:
    def __init__(self, request: Request, policy: Policy, outlet: Outlet, outcome: Outcome) -> None:
        self._request = request
        self._policy = policy
        self._outlet = outlet
        self._outcome = outcome
        self._gate = Gate(request, policy.panel)
        self._heard = -1
        self._heard_at = 0.0

    def run(self, streamed: bool) -> Steps[Refusal | None]:
        """Returns None once the client has the answer. Raises `GarbledOutput` or `UpstreamUnavailable`."""
        while not isinstance(event := (yield Do.RECEIVE), Head):
            yield from self._wait(event)
        if not 200 <= event.status < 300:
            return Refusal(event, (yield from self._read_body()))
        self._outlet.begin(event)
        try:
            if streamed and not event.get("content-type").startswith(JSON_TYPE):
                yield from self._pass_stream()
            else:
                yield from self._pass_whole(event)
        finally:
            self._outcome.degraded |= self._gate.degraded
        return None

    def _pass_stream(self) -> Steps[None]:
        gate, decode, splitter = self._gate, self._request.format.decode, Splitter(self._request.format.framing)
        named = False
        while True:
            event = yield Do.RECEIVE
            if type(event) is not bytes:
                yield from self._wait(event)
                continue
            for raw in splitter.feed(event):
                frame = decode(raw)
                named = named or self._note_model(frame)
                if gate.admit(frame):
                    yield from gate.judge()
                    yield from self._outlet.release(gate.take())
                    if frame.final:
                        yield from self._outlet.complete()
                        return
            if not event:
                raise UpstreamUnavailable("ended its stream before the final event")

    def _pass_whole(self, head: Head) -> Steps[None]:
        body = yield from self._read_body()
        if self._outlet.started:
            raise UpstreamUnavailable("did not stream its reply")
        frame = self._request.format.decode_whole(body)
        self._note_model(frame)
        self._gate.admit(frame)
        yield from self._gate.judge()
        yield from self._outlet.relay(head, body)

    def _read_body(self) -> Steps[bytes]:
        body = bytearray()
        while (event := (yield Do.RECEIVE)) != b"":
            if not isinstance(event, bytes):
                yield from self._wait(event)
                continue
            body += event
            if len(body) > LARGEST_FRAME:
                raise UpstreamUnavailable(f"sent a reply of more than {LARGEST_FRAME >> 20} MiB")
        return bytes(body)

    def _note_model(self, frame: Frame) -> bool:
        model = self._request.format.model_of(frame.data) if frame.data else ""
        self._outcome.model = model or self._outcome.model
        return bool(model)

    def _wait(self, event: Event) -> Steps[None]:
        if isinstance(event, Failure):
            raise UpstreamUnavailable(event.reason)
        if isinstance(event, Tick):
            self._check_for_stall(event.now)
            yield from self._outlet.tick(event.now)

    def _check_for_stall(self, now: float) -> None:
        """Only text is a sign of life: a stuck runtime can still send comments and empty frames."""
        if self._heard != self._gate.characters:
            self._heard, self._heard_at = self._gate.characters, now
        expects_silence = not self._heard or self._request.offers_tools
        limit = self._policy.patience if expects_silence else self._policy.stall
        if now - self._heard_at > limit:
            raise UpstreamUnavailable(f"stalled for {limit:g} seconds")
