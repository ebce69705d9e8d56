"""One request's attempts, from the first back end to the client's last byte."""

import secrets
from collections.abc import Iterator

from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.guard.attempt import Attempt, Refusal
from garblegate.guard.headers import for_backend
from garblegate.guard.messages import Do, Send, Steps
from garblegate.guard.outcome import AttemptRecord, Outcome
from garblegate.guard.outlet import Outlet
from garblegate.guard.policy import Backend, Policy
from garblegate.wire.base import Request
from garblegate.wire.documents import dump


class Exchange:
    """`run` yields commands and is sent events (see `messages`), so any driver can carry it, async or blocking."""

    def __init__(self, request: Request, policy: Policy) -> None:
        self.outcome = Outcome()
        self._request = request
        self._policy = policy
        self._outlet = Outlet(request, self.outcome, policy.keep_alive)
        self._cut: GarbledOutput | None = None
        self._first_refusal: Refusal | None = None

    def run(self) -> Steps[None]:
        for backend, afresh in self._plan():
            record = AttemptRecord(backend.name)
            self.outcome.attempts.append(record)
            yield from self._try(backend, afresh, record)
            if record.outcome == "served":
                self.outcome.result = "served" if len(self.outcome.attempts) == 1 else "rescued"
                return
            if record.outcome == "refused" or self._outlet.answer_shown:
                break
        yield from self._give_up()

    def _plan(self) -> Iterator[tuple[Backend, bool]]:
        """Each back end once. One that stands alone gets a second, fresh try after a cut."""
        backends = self._policy.backends
        for backend in backends:
            yield backend, False
        if len(backends) == 1 and self._cut:
            yield backends[0], True

    def _try(self, backend: Backend, afresh: bool, record: AttemptRecord) -> Steps[None]:
        send, streamed = self._prepare(backend, afresh)
        yield send
        try:
            refusal = yield from Attempt(self._request, self._policy, self._outlet, self.outcome).run(streamed)
        except GarbledOutput as cut:
            self._cut = cut
            record.outcome, record.reason = "cut", cut.code
        except UpstreamUnavailable as failure:
            record.outcome, record.reason = "failed", failure.message
        else:
            self._note_reply(refusal, record)
        yield Do.ABORT

    def _prepare(self, backend: Backend, afresh: bool) -> tuple[Send, bool]:
        request, wire = self._request, self._request.format
        document = request.document
        streamed = request.stream or wire.can_assemble(document)
        if streamed and not request.stream:
            document = wire.as_stream(document)
        if afresh:
            document = wire.afresh(document, seed=secrets.randbelow(2**31))
        body = request.body if document is request.document else dump(document)
        headers = for_backend(request.headers, primary=backend is self._policy.backends[0])
        return Send(backend, request.path, headers, body), streamed

    def _note_reply(self, refusal: Refusal | None, record: AttemptRecord) -> None:
        if refusal is None:
            record.outcome = "served"
            return
        first = len(self.outcome.attempts) == 1
        record.outcome = "refused" if first and refusal.head.status < 500 else "failed"
        record.reason = f"answered with HTTP {refusal.head.status}"
        if first:
            self._first_refusal = refusal

    def _give_up(self) -> Steps[None]:
        attempts, refusal = self.outcome.attempts, self._first_refusal
        if self._cut:
            self.outcome.result = "cut"
            yield from self._outlet.fail(self._cut)
            return
        self.outcome.result = "refused" if attempts[0].outcome == "refused" else "failed"
        if refusal and not self._outlet.started:
            yield from self._outlet.relay(refusal.head, refusal.body)
        else:
            reasons = "; ".join(f"{attempt.backend} {attempt.reason}" for attempt in attempts)
            yield from self._outlet.fail(UpstreamUnavailable(f"No back end gave a whole answer: {reasons}."))
