"""One request's attempts, from the first back end to the client's last byte."""

from typing import cast

from garblegate.errors import (
    ContextLengthExceeded,
    GarbledOutput,
    GarblegateError,
    InvalidRequest,
    Unfaithful,
    UpstreamUnavailable,
)
from garblegate.guard.access import Caller, admit_to_fallback
from garblegate.guard.attempt import Attempt
from garblegate.guard.backend import Backend
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.headers import MODE_HEADER
from garblegate.guard.messages import Do, Steps, header
from garblegate.guard.observation import Observation
from garblegate.guard.outcome import AttemptRecord, Outcome
from garblegate.guard.outlet import Outlet
from garblegate.guard.policy import MODES, Mode, Policy
from garblegate.guard.receiving import WholeReply
from garblegate.guard.silence import SILENCE
from garblegate.guard.upkeep import examine
from garblegate.wire.base import Request


class Exchange:
    """`run` yields commands and is sent events (see `messages`), so any driver can carry it, async or blocking."""

    def __init__(self, request: Request, policy: Policy, caller: Caller = Caller.OWNER) -> None:
        self._caller = caller
        self.outcome = Outcome(mode=_choose_mode(request, policy), format=request.format.name)
        self._request = request
        self._policy = policy
        self._outlet = Outlet(request, self.outcome, policy.keep_alive)
        self._refusal: WholeReply | None = None
        self._error: GarblegateError | None = None
        self._last_cut: Dispatch | None = None
        self._quotes: dict[int, str] = {}
        self._settled = False
        """No further attempt is needed, or none could help."""

    @property
    def error(self) -> GarblegateError | None:
        """What the client was sent in place of an answer, if that was garblegate's own error."""
        return self._outlet.error

    def run(self) -> Steps[None]:
        return self._guard() if self.outcome.mode == "guard" else self._observe()

    def _observe(self) -> Steps[None]:
        primary = self._policy.backends[0]
        self.outcome.attempts.append(AttemptRecord(primary.name))
        panel = self._policy.panel if self.outcome.mode == "observe" else None
        return Observation(Dispatch(self._request, primary, self._policy), panel, self._outlet, self.outcome).run()

    def _guard(self) -> Steps[None]:
        model = self._request.document.get("model")
        in_rotation = [backend for backend in self._policy.backends if backend.is_in_rotation(model)]
        for backend in in_rotation:
            yield from self._try(backend)
        if not self._last_cut:  # no sound back end could serve this, and one in doubt is better than none
            for backend in self._policy.backends:
                if backend not in in_rotation:
                    yield from self._try(backend)
        if self._last_cut and sum(attempt.outcome == "cut" for attempt in self.outcome.attempts) == 1:
            yield from self._repair_and_retry(self._last_cut)
        if self.outcome.result == "abandoned":
            yield from self._give_up()

    def _repair_and_retry(self, cut: Dispatch) -> Steps[None]:
        """The one back end that answered was cut. With no other to turn to, the client waits for its repair."""
        backend, policy = cut.backend, self._policy
        if "cache" in policy.repairs:
            yield from self._try(backend, afresh=True)
        deeper = backend.runtime and {"reload", "cpu"} & set(policy.repairs) & set(backend.runtime.repairs)
        health = backend.known_health(cut.model)
        if self._settled or not (deeper and health and policy.health_checks):
            return
        repaired = False
        if health.examining:
            while health.examining:
                yield from cut.link.pause()
            repaired = not health.out
        elif not health.out or health.is_due():
            repaired = yield from examine(cut.link, health, policy)
        if repaired:
            yield from self._try(backend)

    def _try(self, backend: Backend, afresh: bool = False) -> Steps[None]:
        if self._settled:
            return
        record = AttemptRecord(backend.name)
        self.outcome.attempts.append(record)
        dispatch = Dispatch(self._request, backend, self._policy, self._outlet.tick)
        shown_before = self._outlet.ledger.characters
        try:
            if backend is not self._policy.backends[0] and (
                refusal := (yield from admit_to_fallback(self._request, self._caller, backend, self._policy))
            ):
                record.backend = self._policy.backends[0].name
                self._note_refusal(refusal, self._policy.backends[0], record)
                return
            yield from dispatch.prepare(self._outlet.ledger, afresh)
            yield from self._attempt(dispatch, record)
        except GarbledOutput as cut:
            record.outcome, record.reason, record.verdict = "cut", cut.code, cut.with_traceback(None)
            self._note_cut(cut, dispatch, shown_before, afresh)
        except UpstreamUnavailable as failure:
            record.outcome, record.reason = "failed", failure.message
            self._quotes[id(record)] = failure.quote
        except Unfaithful as unfaithful:
            record.outcome, record.reason = "skipped", unfaithful.message
        except ContextLengthExceeded as overflow:
            record.outcome, record.reason, self._error = "overflow", "has no room for the prompt", overflow
        except GarblegateError as error:
            record.outcome, record.reason, self._error, self._settled = "refused", error.code, error, True
        self.outcome.degraded |= dispatch.degraded
        self.outcome.plugin_errors += dispatch.failed
        self._settled |= self._outlet.ledger.answer_shown and not self._can_continue()
        yield Do.ABORT

    def _attempt(self, dispatch: Dispatch, record: AttemptRecord) -> Steps[None]:
        self.outcome.truncated = dispatch.truncated
        attempt = Attempt(dispatch, self._policy, self._outlet, self.outcome)
        if refusal := (yield from attempt.run()):
            self._note_refusal(refusal, dispatch.backend, record)
            return
        self._settled = True
        if health := dispatch.backend.known_health(dispatch.model):
            health.note_answer()
        yield from attempt.pass_trailer()

    def _can_continue(self) -> bool:
        request = self._request
        possible = request.choices == 1 and not request.context.structured  # a grammar would start over
        return self._policy.continuation and possible and self._outlet.ledger.content is not None

    def _note_cut(self, cut: GarbledOutput, dispatch: Dispatch, shown_before: int, afresh: bool) -> None:
        cut.__context__ = None  # the record outlives the attempt, and must not keep its frames alive
        if evidence := cut.evidence:
            evidence.start += shown_before * (cut.channel == "content")
            evidence.released = (
                self._outlet.ledger.characters if cut.channel == "content" else evidence.released * self._outlet.started
            )
        if cut.channel == "content":
            cut.onset += shown_before
            shown = self._outlet.ledger.characters
            # An onset at the very edge of what was shown may well lie a little before it.
            self._settled = shown > shown_before and cut.onset <= shown and cut.detector != SILENCE
        self.outcome.verdict, self._last_cut = cut, dispatch
        if self._policy.health_checks and not (cut.cause or afresh):
            load_options = dispatch.runtime.load_options(dispatch.document)
            dispatch.backend.health_of(dispatch.model).note_cut(self._request.context.prompt, load_options)

    def _note_refusal(self, refusal: WholeReply, backend: Backend, record: AttemptRecord) -> None:
        if overflow := ContextLengthExceeded.read(refusal.json):
            raise overflow
        record.outcome, record.reason = "failed", f"answered with HTTP {refusal.head.status}"
        if backend is self._policy.backends[0] and not self._last_cut:
            self._refusal = refusal
            if refusal.head.status < 500:
                record.outcome, self._settled = "refused", True

    def _give_up(self) -> Steps[None]:
        outcome, ends = self.outcome, {attempt.outcome for attempt in self.outcome.attempts}
        refused = "refused" in ends or ("overflow" in ends and ends <= {"overflow", "skipped"})
        outcome.result = "cut" if outcome.verdict else "refused" if refused else "failed"
        if outcome.verdict:
            yield from self._outlet.fail(outcome.verdict)
        elif refused and self._error:
            yield from self._outlet.fail(self._error)
        elif self._refusal and not self._outlet.started:
            yield from self._outlet.relay(self._refusal.head, self._refusal.body)
        else:
            reasons = "; ".join(
                f"{one.backend} {one.reason}{self._quotes.get(id(one), '')}" for one in outcome.attempts
            )
            yield from self._outlet.fail(UpstreamUnavailable(f"No back end gave a whole answer: {reasons}."))


def _choose_mode(request: Request, policy: Policy) -> Mode:
    mode = header(request.headers, MODE_HEADER).strip().lower() or policy.mode
    if mode not in MODES:
        raise InvalidRequest("invalid_mode", f"The header {MODE_HEADER} must be guard, observe or off.")
    return cast(Mode, mode) if request.format.generates(request.document) else "off"
