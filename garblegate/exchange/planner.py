"""Decides, for one request, which attempt comes next and how it all ends. It alone writes the outcome."""

from dataclasses import dataclass

from garblegate.errors import GarblegateError, InvalidRequest, Unfaithful, UpstreamUnavailable
from garblegate.exchange.access import admit_to_fallback
from garblegate.exchange.appeal import is_sound
from garblegate.exchange.attempt import Attempt
from garblegate.exchange.headers import describe_answer
from garblegate.exchange.outcome import AttemptRecord, Outcome, Result, new_request_id
from garblegate.exchange.preparation import prepare
from garblegate.exchange.results import Answered, AttemptResult, Cut, ErrorReply, Failed, Overflowed, Refused, Skipped
from garblegate.exchange.route import Route, Target
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.exchange.writer import RelayWriter, StreamWriter, WholeWriter, Writer
from garblegate.steps import Do, Headers, Steps, at_once
from garblegate.wire.request import Request


@dataclass(slots=True)
class Tried:
    attempt: Attempt
    result: AttemptResult | None = None
    """None while it is under way, and for good if the client left."""
    is_refused: bool = False
    """Its error is the request's own fault, so no other back end would do better."""

    @property
    def target(self) -> Target:
        return self.attempt.sending.target


class Planner:
    """`run` is the whole request, as steps. `outcome` tells what became of it, even if they were left unfinished."""

    def __init__(self, request: Request, route: Route) -> None:
        self.error: GarblegateError | None = None
        """What the client was sent in place of an answer, if that was garblegate's own error."""
        self._id = new_request_id()
        self._request = request
        self._route = route
        self._policy = route.policy
        self._tried: list[Tried] = []
        self._has_given_up = False
        self._writer: Writer
        if route.mode != "guard":
            self._writer = RelayWriter(request, self._own_headers)
        elif request.stream:
            self._writer = StreamWriter(request, self._own_headers, route.policy.keep_alive)
        else:
            self._writer = WholeWriter(request, self._own_headers)

    def run(self) -> Steps[None]:
        return self._guard() if self._route.mode == "guard" else self._observe()

    # What to try.

    def _guard(self) -> Steps[None]:
        in_rotation = [target for target in self._route.targets if target.is_in_rotation()]
        for target in in_rotation:
            yield from self._try(target)
            if self._writer.has_answered:
                return
        if not self._cuts():  # no sound back end could serve this, and one in doubt is better than none
            for target in self._route.targets:
                if target not in in_rotation:
                    yield from self._try(target)
        cuts = self._cuts()
        if cuts and self._policy.appeals:
            yield from self._appeal(cuts[0])
        if len(cuts) == 1:
            yield from self._repair_and_retry(cuts[0])
        if not self._writer.has_answered:
            yield from self._give_up()

    def _appeal(self, cut: Tried) -> Steps[None]:
        """No other back end did better, so the odd text may be right. A sound back end gets time to finish it."""
        if not (
            isinstance(cut.result, Cut) and cut.result.verdict.may_be_wanted and self._may_try_again(on_appeal=True)
        ):
            return
        sending = cut.attempt.sending
        if (yield from is_sound(sending, sending.unprefilled, self._policy.plugins)):
            yield from self._try(cut.target, on_appeal=True)

    def _repair_and_retry(self, cut: Tried) -> Steps[None]:
        """The one back end that answered was cut. With no other to turn to, the client waits for its repair."""
        target, client, checks = cut.target, cut.attempt.sending.client, self._policy.checks
        if "cache" in self._policy.repairs:
            yield from self._try(target, afresh=True)
        deeper_repairs = set(self._policy.repairs) & set(cut.attempt.sending.runtime.repairs) - {"cache"}
        health = target.backend.known_health(target.model)
        if not (self._may_try_again() and deeper_repairs and health and checks):
            return
        is_repaired = False
        if health.is_being_checked:
            while health.is_being_checked:
                yield from client.pause()
            is_repaired = not health.out
        elif not health.out or health.is_due():
            is_repaired = yield from checks.check(target.backend, client, health)
        if is_repaired:
            yield from self._try(target)

    def _may_try_again(self, on_appeal: bool = False) -> bool:
        if self._writer.has_answered or any(tried.is_refused for tried in self._tried):
            return False
        if not on_appeal and any(isinstance(one.result, Cut) and one.result.garbage_got_out for one in self._tried):
            return False  # only if it was no garbage after all can the answer go on from it
        shown, request = self._writer.shown, self._request
        if not shown.has_answer:
            return True
        is_continuable = request.choices == 1 and not request.context.structured  # a grammar would start over
        return self._policy.continuation and is_continuable and shown.content is not None

    def _observe(self) -> Steps[None]:
        tried = self._begin(self._route.home)
        tried.result = yield from tried.attempt.run(at_once(None))
        if self._writer.has_started:
            yield from tried.attempt.relay_rest()
            self._has_given_up = tried.attempt.lost_connection or isinstance(tried.result, Failed | ErrorReply)
            if tried.attempt.lost_connection:
                yield Do.BREAK
        else:
            yield from self._give_up()
        yield Do.CLOSE

    # One attempt.

    def _try(self, target: Target, afresh: bool = False, on_appeal: bool = False) -> Steps[None]:
        if not self._may_try_again(on_appeal) or not (target.is_home or (yield from self._is_admitted(target))):
            return
        tried = self._begin(target)
        tried.attempt.sending.on_appeal = on_appeal
        preparation = prepare(tried.attempt.sending, self._request, self._route, self._writer.shown, afresh)
        tried.result = result = yield from tried.attempt.run(preparation)
        match result:
            case Answered():
                if health := target.backend.known_health(target.model):
                    health.note_answer()
                yield from tried.attempt.relay_trailer()
            case Cut(verdict):
                if self._policy.health_checks and not (verdict.cause or afresh or on_appeal):
                    sending = tried.attempt.sending
                    load_options = sending.runtime.load_options(sending.document)
                    target.backend.health_of(target.model).note_cut(self._request.context.prompt, load_options)
            case ErrorReply(reply):
                tried.is_refused = target.is_home and reply.head.status < 500 and not self._cuts()
            case Refused():
                tried.is_refused = True
        yield Do.CLOSE

    def _is_admitted(self, fallback: Target) -> Steps[bool]:
        try:
            refusal = yield from admit_to_fallback(self._route, fallback, self._request.path)
        except Unfaithful as error:
            self._begin(fallback).result = Skipped(error.message)
            return False
        if refusal:
            tried = self._begin(self._route.home)
            tried.result, tried.is_refused = ErrorReply(refusal), True
        return refusal is None

    def _begin(self, target: Target) -> Tried:
        client = target.backend.client(target.headers, self._writer.tick)
        sending = UpstreamRequest.of(self._request, target, client)
        self._tried.append(Tried(Attempt(self._request, self._route, sending, self._writer)))
        return self._tried[-1]

    def _cuts(self) -> list[Tried]:
        return [tried for tried in self._tried if isinstance(tried.result, Cut)]

    # How it ends.

    def _give_up(self) -> Steps[None]:
        self._has_given_up = True
        results = [tried.result for tried in self._tried]
        verdicts = [result.verdict for result in results if isinstance(result, Cut)]
        refusals = [result.error for result in results if isinstance(result, Refused | Overflowed)]
        home_results = [tried.result for tried in self._tried if tried.target.is_home]
        home_replies = [result.reply for result in home_results if isinstance(result, ErrorReply)]
        if verdicts:
            yield from self._fail(verdicts[-1])
        elif refusals and self._was_refused():
            yield from self._fail(refusals[-1])
        elif home_replies and not self._writer.has_started:
            yield from self._writer.relay(home_replies[-1].head, home_replies[-1].body)
        else:
            reasons = "; ".join(map(self._explain, self._tried))
            yield from self._fail(UpstreamUnavailable(f"No back end gave a whole answer: {reasons}."))

    def _fail(self, error: GarblegateError) -> Steps[None]:
        records = map(self._record_of, self._tried)
        error.details["attempts"] = [{"backend": record.backend, "outcome": record.outcome} for record in records]
        self.error = error
        return self._writer.fail(error)

    def _explain(self, tried: Tried) -> str:
        record = self._record_of(tried)
        quote = tried.result.error.quote if isinstance(tried.result, Failed) else ""
        return f"{record.backend} {record.reason}{quote}"

    def _was_refused(self) -> bool:
        outcomes = {self._record_of(tried).outcome for tried in self._tried}
        return "refused" in outcomes or ("overflow" in outcomes and outcomes <= {"overflow", "skipped"})

    def _own_headers(self) -> Headers:
        latest = self._tried[-1]
        model, truncated = latest.attempt.model or latest.target.model, latest.attempt.sending.truncated
        return describe_answer(self._id, latest.target.backend.name, model, len(self._tried), truncated)

    # The record.

    def note_refusal(self, error: Exception) -> None:
        """For a model in this process, whose refusal is an exception that ends the steps."""
        tried = self._tried[-1] if self._tried else self._begin(self._route.home)
        refusal = error if isinstance(error, GarblegateError) else InvalidRequest("invalid_request", str(error))
        tried.result, self._has_given_up = Refused(refusal), True

    def outcome(self) -> Outcome:
        records = [self._record_of(tried) for tried in self._tried]
        attempts = [tried.attempt for tried in self._tried]
        sent = [attempt for attempt in attempts if attempt.judge]
        verdicts = [record.verdict for record in records if record.verdict]
        unanswered = sent[:-1] if self._writer.has_answered else sent
        first_token_at = next((attempt.first_token_at for attempt in sent if attempt.first_token_at), 0)
        first_release_at = next((attempt.first_release_at for attempt in sent if attempt.first_release_at), 0)
        is_timed = isinstance(self._writer, StreamWriter) and first_release_at
        return Outcome(
            id=self._id,
            result=self._result(),
            mode=self._route.mode,
            format=self._request.format.name,
            model=(sent[-1].model or sent[-1].sending.target.model) if sent else "",
            verdict=verdicts[-1] if verdicts else None,
            attempts=records,
            prompt_tokens=self._writer.shown.prompt_tokens,
            completion_tokens=self._writer.shown.completion_tokens,
            wasted_tokens=sum(attempt.unshown_tokens for attempt in unanswered),
            truncated=sent[-1].sending.truncated if sent else "",
            degraded=any(attempt.degraded for attempt in attempts),
            plugin_errors=[name for attempt in attempts for name in attempt.failed_plugins],
            first_token_delay=first_release_at - first_token_at if is_timed else None,
            longest_hold=max(attempt.longest_hold for attempt in sent) if is_timed else 0,
        )

    def _result(self) -> Result:
        if self._has_given_up:
            if self._cuts() and self._route.mode == "guard":
                return "cut"
            return "refused" if self._was_refused() else "failed"
        if not self._writer.has_answered:
            return "abandoned"
        return "served" if len(self._tried) == 1 else "rescued"

    def _record_of(self, tried: Tried) -> AttemptRecord:
        backend, is_guarding = tried.target.backend.name, self._route.mode == "guard"
        match tried.result:
            case Cut(verdict) if is_guarding:
                return AttemptRecord(backend, "cut", verdict.code, verdict)
            case Cut(verdict) if tried.attempt.lost_connection:
                return AttemptRecord(backend, "failed", "dropped the connection", verdict)
            case Cut(verdict):
                return AttemptRecord(backend, "served", verdict=verdict)
            case Answered() if tried.attempt.lost_connection:
                return AttemptRecord(backend, "failed", "dropped the connection")
            case Failed(error):
                return AttemptRecord(backend, "failed", error.message)
            case ErrorReply(reply):
                is_refusal = tried.is_refused if is_guarding else reply.head.status < 500
                reason = f"answered with HTTP {reply.head.status}"
                return AttemptRecord(backend, "refused" if is_refusal else "failed", reason)
            case Overflowed():
                return AttemptRecord(backend, "overflow", "has no room for the prompt")
            case Skipped(reason):
                return AttemptRecord(backend, "skipped", reason)
            case Refused(error):
                return AttemptRecord(backend, "refused", error.code)
        reason = "on appeal" if tried.attempt.sending.on_appeal else ""
        return AttemptRecord(backend, "served" if self._writer.has_answered else "abandoned", reason)
