"""Decides, for one request, which attempt comes next and how it all ends. It alone makes the outcome.

each back end in turn     until one answers. A defect gets one more try on the same one. A loop
                           that follows shown text is mended where it is, first
the first that was cut    is asked a question with a known answer, in the client's own conversation
  if it is sound          the odd text gets an appeal, and if that fails a loop is healed
  if it is not            it is repaired, and tried again
otherwise                 the client gets the error that names the cause
"""

from garblegate.errors import GarbledOutput, GarblegateError, InvalidRequest, Unfaithful, UpstreamUnavailable
from garblegate.exchange.access import admit_to_fallback
from garblegate.exchange.appeal import Soundness, check_soundness
from garblegate.exchange.attempt import Attempt
from garblegate.exchange.headers import own_headers
from garblegate.exchange.healing import Healing, can_heal, is_unanswered_thought, next_healing, text_before_onset
from garblegate.exchange.outcome import Outcome, new_request_id
from garblegate.exchange.preparation import prepare
from garblegate.exchange.record import Tried, outcome_of, was_refused
from garblegate.exchange.results import Answered, Cut, Defective, ErrorReply, Failed, Overflowed, Refused, Skipped
from garblegate.exchange.route import Route, Target
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.exchange.writer import RelayWriter, StreamWriter, WholeWriter, Writer
from garblegate.steps import Do, Headers, Steps, at_once
from garblegate.wire.request import Request


class Planner:
    """`run` is the whole request, as steps. `outcome` tells what became of it, even if they were left unfinished."""

    def __init__(self, request: Request, route: Route, is_repeat: bool = False) -> None:
        """`is_repeat` if the same request has just ended in garbage."""
        self.error: GarblegateError | None = None
        """What the client was sent in place of an answer, if that was garblegate's own error."""
        self.has_failed_in_stream = False
        self._is_repeat = is_repeat
        self._id = new_request_id()
        self._request = request
        self._route = route
        self._policy = route.policy
        self._tried: list[Tried] = []
        self._soundness: dict[str, Soundness] = {}
        self._mended: set[str] = set()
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

    def outcome(self) -> Outcome:
        if self._tried and not self._writer.holds_back:
            self._writer.has_answered &= self._tried[-1].attempt.has_relayed_all
        return outcome_of(
            self._id, self._route, self._request.format.name, self._tried, self._writer, self._has_given_up
        )

    def note_refusal(self, error: Exception) -> None:
        """For a model in this process, whose refusal is an exception that ends the steps."""
        tried = self._tried[-1] if self._tried else self._begin(self._route.home)
        refusal = error if isinstance(error, GarblegateError) else InvalidRequest("invalid_request", str(error))
        tried.result, self._has_given_up = Refused(refusal), True

    # What to try.

    def _guard(self) -> Steps[None]:
        in_rotation = [target for target in self._route.targets if target.is_in_rotation()]
        for target in in_rotation:
            yield from self._try(target)
            if self._writer.shown.tokens and not self._writer.has_answered:
                yield from self._mend(self._tried[-1])  # the model that began an answer is the best to end it
            if self._writer.has_answered:
                return
        if not self._cuts():  # no sound back end could serve this, and one in doubt is better than none
            for target in self._route.targets:
                if target not in in_rotation:
                    yield from self._try(target)
        if cuts := self._cuts():
            yield from self._mend(cuts[0])
            if all(cut.target is cuts[0].target for cut in cuts):
                yield from self._repair_and_retry(cuts[0])
        if not self._writer.has_answered:
            yield from self._give_up()

    def _mend(self, tried: Tried) -> Steps[None]:
        """An appeal, and then healing. Both are only for a back end that is sound, and each back end has one turn."""
        cut, target = tried.result, tried.target
        if not isinstance(cut, Cut) or target.backend.name in self._mended or not self._may_go_on():
            return
        if not (cut.verdict.may_be_wanted or (self._policy.healing and can_heal(cut))):
            return
        self._mended.add(target.backend.name)
        soundness = yield from self._soundness_of(tried)
        # A model that stops short of its answer may stop short of this one too, and its thought showed no fault.
        if not (soundness is Soundness.SOUND or (soundness is Soundness.SILENT and is_unanswered_thought(cut))):
            return
        if cut.verdict.may_be_wanted:
            yield from self._try(target, on_appeal=True)
            tried = self._tried[-1]
        if self._policy.healing and isinstance(tried.result, Cut) and can_heal(tried.result):
            yield from self._heal(tried, tried.result)

    def _heal(self, tried: Tried, cut: Cut) -> Steps[None]:
        target, earlier = tried.target, list[Healing]()
        while self._may_go_on():
            # The writer can take back only the frames of the last attempt that it saw.
            is_latest = not any(later.attempt.judge for later in self._tried[self._tried.index(tried) + 1 :])
            healing = next_healing(cut, earlier, may_keep=is_latest and self._route.can_continue(self._request))
            if healing is None:
                return
            earlier.append(healing)
            yield from self._try(target, healing=healing, earlier_healings=earlier)
            was_skipped = isinstance(self._tried[-1].result, Skipped)
            if was_skipped and healing.action == "rewind" and not self._writer.shown.has_answer:
                self._tried.pop()
                yield from self._try(target, healing=healing.as_restart(), earlier_healings=earlier)
            if isinstance(result := self._tried[-1].result, Cut):
                tried, cut = self._tried[-1], result
            elif healing.channel != "reasoning":
                return

    def _repair_and_retry(self, cut: Tried) -> Steps[None]:
        """The one back end that answered was cut. With no other to turn to, the client waits for its repair."""
        target, sending, checks = cut.target, cut.attempt.sending, self._policy.checks_for(cut.target.model)
        soundness = self._soundness.get(target.backend.name, Soundness.UNKNOWN)
        has_been_healed = any(tried.attempt.sending.healing for tried in self._tried)
        if has_been_healed or self._is_repeat or not self._may_try_again():
            return
        if "cache" in self._policy.repairs:
            if soundness.has_failed and "cache" in sending.runtime.repairs:
                # A short question shows whether it is worth the tokens of a whole attempt.
                soundness = yield from check_soundness(sending, self._policy.plugins, without_cache=True)
            if not soundness.has_failed:
                yield from self._try(target, afresh=True)
        deeper_repairs = set(self._policy.repairs) & set(sending.runtime.repairs) - {"cache"}
        health = target.backend.known_health(target.model)
        if not (self._may_try_again() and deeper_repairs and health and checks):
            return
        is_repaired = False
        if health.is_being_checked:
            while health.is_being_checked:
                yield from sending.client.pause()
            is_repaired = not health.out
        elif not health.out or health.is_due():
            is_repaired = yield from checks.check(target.backend, sending.client, health)
        if is_repaired:
            yield from self._try(target)

    def _soundness_of(self, tried: Tried) -> Steps[Soundness]:
        target = tried.target
        health = target.backend.known_health(target.model)
        if health and health.is_condemned:
            soundness = Soundness.BROKEN
        else:
            soundness = yield from check_soundness(tried.attempt.sending, self._policy.plugins)
        self._soundness[target.backend.name] = tried.soundness = soundness
        if soundness is Soundness.SOUND and health:
            health.note_sound()
        return soundness

    def _observe(self) -> Steps[None]:
        if not (yield from self._is_admitted(self._route.home)):
            yield from self._give_up()
            return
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

    # What is still possible.

    def _may_go_on(self) -> bool:
        if self._writer.has_answered or any(tried.is_refused for tried in self._tried):
            return False
        shown = self._writer.shown
        return not shown.has_answer or (self._route.can_continue(self._request) and shown.content is not None)

    def _may_try_again(self) -> bool:
        """With the same sampling. That would only add to garbage that the client has seen."""
        has_shown_garbage = any(isinstance(one.result, Cut) and one.result.garbage_got_out for one in self._tried)
        return self._may_go_on() and not has_shown_garbage

    def _cuts(self) -> list[Tried]:
        return [tried for tried in self._tried if isinstance(tried.result, Cut)]

    # One attempt.

    def _try(
        self,
        target: Target,
        afresh: bool = False,
        on_appeal: bool = False,
        healing: Healing | None = None,
        earlier_healings: list[Healing] | None = None,
    ) -> Steps[None]:
        is_mending = on_appeal or healing is not None
        if not (is_mending or self._may_try_again()) or not (yield from self._is_admitted(target)):
            return
        tried = self._begin(target)
        sending = tried.attempt.sending
        sending.afresh, sending.on_appeal, sending.healing = afresh, on_appeal, healing
        sending.thinking_off = any(one.action == "thinking_off" for one in earlier_healings or ())
        sending.may_limit_to_room = not any(
            one.may_have_overflowed_by_our_limit for one in self._tried if one.target is target
        )
        sending.follows_defect = any(isinstance(one.result, Defective) for one in self._tried)
        sending.rejects_defects = not (is_mending or sending.follows_defect)
        follows_cut_call = any(cut.record(self._writer).is_cut_call for cut in self._cuts()[-1:])
        sending.follows_bad_call = follows_cut_call or sending.follows_defect
        tried.result = result = yield from tried.attempt.run(prepare(sending, self._request, self._route, self._writer))
        match result:
            case Answered():
                if health := target.backend.known_health(target.model):
                    health.note_answer()
                    health.drift.is_wanted |= bool(tried.attempt.flaws.found)
                yield from tried.attempt.relay_trailer()
            case Cut(verdict) if self._policy.checks_for(target.model) and not (verdict.cause or afresh or is_mending):
                load_options = sending.runtime.load_options(sending.document)
                target.backend.health_of(target.model).note_cut(load_options)
            case ErrorReply(reply):
                tried.is_refused = target.is_home and reply.head.status < 500 and not self._cuts()
            case Refused():
                tried.is_refused = True
        yield Do.CLOSE
        if isinstance(result, Defective) or (tried.may_have_overflowed_by_our_limit and not is_mending):
            yield from self._try(target)

    def _is_admitted(self, target: Target) -> Steps[bool]:
        if target.is_first:
            return True
        try:
            refusal = yield from admit_to_fallback(self._route, target, self._request.path)
        except Unfaithful as error:
            self._begin(target).result = Skipped(error.message)
            return False
        if refusal:
            tried = self._begin(self._route.first)
            tried.result, tried.is_refused = ErrorReply(refusal), True
        return refusal is None

    def _begin(self, target: Target) -> Tried:
        client = target.backend.client(target.headers, self._writer.tick)
        sending = UpstreamRequest.of(self._request, target, client)
        self._tried.append(Tried(Attempt(self._request, self._route, sending, self._writer)))
        return self._tried[-1]

    # How it ends.

    def _give_up(self) -> Steps[None]:
        self._has_given_up = True
        results = [tried.result for tried in self._tried]
        cuts = [result for result in results if isinstance(result, Cut)]
        refusals = [result.error for result in results if isinstance(result, Refused | Overflowed)]
        home_results = [tried.result for tried in self._tried if tried.target.is_home or tried.is_refused]
        home_replies = [result.reply for result in home_results if isinstance(result, ErrorReply)]
        if cuts:
            if not self._request.stream:
                cuts[-1].verdict.good_text = (self._writer.shown.content or "") + text_before_onset(cuts[-1])
            if self._is_repeat:
                cuts[-1].verdict.status = GarbledOutput.final_status
            yield from self._fail(cuts[-1].verdict)
        elif refusals and was_refused([tried.record(self._writer) for tried in self._tried]):
            yield from self._fail(refusals[-1])
        elif home_replies and not self._writer.has_started:
            yield from self._writer.relay(home_replies[-1].head, home_replies[-1].body)
        else:
            reasons = "; ".join(map(self._explain, self._tried))
            yield from self._fail(UpstreamUnavailable(f"No back end gave a whole answer: {reasons}."))

    def _fail(self, error: GarblegateError) -> Steps[None]:
        records = [tried.record(self._writer) for tried in self._tried]
        error.details["attempts"] = [{"backend": record.backend, "outcome": record.outcome} for record in records]
        self.error, self.has_failed_in_stream = error, self._writer.has_started
        return self._writer.fail(error)

    def _explain(self, tried: Tried) -> str:
        record = tried.record(self._writer)
        quote = tried.result.error.quote if isinstance(tried.result, Failed) else ""
        return f"{record.backend} {record.reason}{quote}"

    def _own_headers(self) -> Headers:
        latest = self._tried[-1]
        attempt, target = latest.attempt, latest.target
        return own_headers(
            self._id,
            backend=target.backend.name,
            model=attempt.model or target.model,
            substitute_for=self._route.requested_model if target.is_substitute else "",
            attempts=str(len(self._tried)),
            truncated=attempt.sending.truncated,
            warnings=", ".join(flaw.code for flaw in attempt.flaws.found),
            degraded="true" if any(tried.attempt.degraded for tried in self._tried) else "",
        )
