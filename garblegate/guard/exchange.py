"""One request's attempts, from the first back end to the client's last byte."""

from collections.abc import Iterator
from typing import cast, get_args

from garblegate.errors import GarbledOutput, InvalidRequest, Unfaithful, UpstreamUnavailable
from garblegate.guard.attempt import Attempt
from garblegate.guard.backend import Backend
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.headers import MODE_HEADER
from garblegate.guard.messages import Do, Steps, header
from garblegate.guard.observation import Observation
from garblegate.guard.outcome import AttemptRecord, Outcome
from garblegate.guard.outlet import Outlet
from garblegate.guard.policy import Mode, Policy
from garblegate.guard.receiving import WholeReply
from garblegate.wire.base import Request


class Exchange:
    """`run` yields commands and is sent events (see `messages`), so any driver can carry it, async or blocking."""

    def __init__(self, request: Request, policy: Policy) -> None:
        self.outcome = Outcome(mode=_choose_mode(request, policy))
        self._request = request
        self._policy = policy
        self._outlet = Outlet(request, self.outcome, policy.keep_alive)
        self._first_refusal: WholeReply | None = None

    def run(self) -> Steps[None]:
        return self._guard() if self.outcome.mode == "guard" else self._observe()

    def _observe(self) -> Steps[None]:
        primary = self._policy.backends[0]
        self.outcome.attempts.append(AttemptRecord(primary.name))
        panel = self._policy.panel if self.outcome.mode == "observe" else None
        return Observation(Dispatch(self._request, primary, self._policy), panel, self._outlet, self.outcome).run()

    def _guard(self) -> Steps[None]:
        for backend, afresh in self._plan():
            record = AttemptRecord(backend.name)
            self.outcome.attempts.append(record)
            try:
                yield from self._try(backend, afresh, record)
            except GarbledOutput as cut:
                self.outcome.verdict = cut
                record.outcome, record.reason = "cut", cut.code
            except UpstreamUnavailable as failure:
                record.outcome, record.reason = "failed", failure.message
            except Unfaithful as unfaithful:
                record.outcome, record.reason = "skipped", unfaithful.message
                continue
            yield Do.ABORT
            if record.outcome == "served":
                return
            if record.outcome == "refused" or self._outlet.answer_shown:
                break
        yield from self._give_up()

    def _plan(self) -> Iterator[tuple[Backend, bool]]:
        """Each back end once. One that turns out to stand alone gets a second, fresh try after a cut."""
        backends = self._policy.backends
        for backend in backends:
            yield backend, False
        tried = [(b, a) for b, a in zip(backends, self.outcome.attempts, strict=True) if a.outcome != "skipped"]
        if len(tried) == 1 and tried[0][1].outcome == "cut":
            yield tried[0][0], True

    def _try(self, backend: Backend, afresh: bool, record: AttemptRecord) -> Steps[None]:
        dispatch = Dispatch(self._request, backend, self._policy, self._outlet.tick)
        yield from dispatch.fit()
        if afresh:
            dispatch.freshen()
        dispatch.stream_if_possible()
        attempt = Attempt(dispatch, self._policy, self._outlet, self.outcome)
        if refusal := (yield from attempt.run()):
            self._note_refusal(refusal, record)
            return
        record.outcome = "served"
        self.outcome.result = "served" if len(self.outcome.attempts) == 1 else "rescued"
        yield from attempt.pass_trailer()

    def _note_refusal(self, refusal: WholeReply, record: AttemptRecord) -> None:
        first = len(self.outcome.attempts) == 1
        record.outcome = "refused" if first and refusal.head.status < 500 else "failed"
        record.reason = f"answered with HTTP {refusal.head.status}"
        if first:
            self._first_refusal = refusal

    def _give_up(self) -> Steps[None]:
        attempts, refusal = self.outcome.attempts, self._first_refusal
        if self.outcome.verdict:
            self.outcome.result = "cut"
            yield from self._outlet.fail(self.outcome.verdict)
            return
        self.outcome.result = "refused" if attempts[0].outcome == "refused" else "failed"
        if refusal and not self._outlet.started:
            yield from self._outlet.relay(refusal.head, refusal.body)
        else:
            reasons = "; ".join(f"{attempt.backend} {attempt.reason}" for attempt in attempts)
            yield from self._outlet.fail(UpstreamUnavailable(f"No back end gave a whole answer: {reasons}."))


def _choose_mode(request: Request, policy: Policy) -> Mode:
    mode = header(request.headers, MODE_HEADER).strip().lower() or policy.mode
    if mode not in get_args(Mode):
        raise InvalidRequest("invalid_mode", f"The header {MODE_HEADER} must be guard, observe or off.")
    return cast(Mode, mode) if request.format.generates(request.document) else "off"
