"""The planner's account of its attempts, and the outcome that it makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from garblegate.errors import Flaw
from garblegate.exchange.appeal import Soundness
from garblegate.exchange.attempt import Attempt
from garblegate.exchange.outcome import AttemptRecord, HealingRecord, Outcome, Result
from garblegate.exchange.results import AttemptResult, Cut, Defective, ErrorReply, Failed, Overflowed, Refused, Skipped
from garblegate.exchange.route import Route, Target
from garblegate.exchange.writer import StreamWriter, Writer

HEALING_WORDS = {
    "rewind": "went back {} characters",
    "restart": "started again after {} characters",
    "close_thought": "went back {} characters and closed the thought",
    "thinking_off": "asked again with thinking off, after {} characters",
}


@dataclass(slots=True)
class Tried:
    attempt: Attempt
    result: AttemptResult | None = None
    """None while it is under way, and for good if the client left."""
    soundness: Soundness = Soundness.UNKNOWN
    """What the question after its cut showed."""
    is_refused: bool = False
    """Its error is the request's own fault, so no other back end would do better."""

    @property
    def target(self) -> Target:
        return self.attempt.sending.target

    @property
    def may_have_overflowed_by_our_limit(self) -> bool:
        """Some runtimes refuse a limit that does not fit, and their template may be longer than we allowed for."""
        return isinstance(self.result, Overflowed) and self.attempt.sending.is_limited_to_room

    @property
    def healing(self) -> HealingRecord | None:
        sending = self.attempt.sending
        if not (sending.healing and self.attempt.judge):
            return None
        return HealingRecord(sending.healing.action, sending.healing.channel, sending.healing.rewound, sending.changed)

    def record(self, writer: Writer) -> AttemptRecord:
        backend, is_guarding = self.target.backend.name, writer.holds_back
        verdict = self.result.verdict if isinstance(self.result, Cut) else None
        match self.result:
            case Cut() if verdict and is_guarding:
                is_sound = None if self.soundness is Soundness.UNKNOWN else self.soundness is Soundness.SOUND
                return AttemptRecord(backend, "cut", verdict.code, verdict, model=self.target.model, is_sound=is_sound)
            case Defective(defect):
                return AttemptRecord(backend, "defective", defect.code, defect=defect)
            case Failed(error):
                return AttemptRecord(backend, "failed", error.message)
            case _ if self.attempt.lost_connection and not is_guarding:
                return AttemptRecord(backend, "failed", "dropped the connection", verdict)
            case ErrorReply(reply):
                is_refusal = self.is_refused if is_guarding else reply.head.status < 500
                reason = f"answered with HTTP {reply.head.status}"
                return AttemptRecord(backend, "refused" if is_refusal else "failed", reason)
            case Overflowed():
                return AttemptRecord(backend, "overflow", "has no room for the prompt")
            case Skipped(reason):
                return AttemptRecord(backend, "skipped", reason)
            case Refused(error):
                return AttemptRecord(backend, "refused", error.code)
        return AttemptRecord(
            backend, "served" if writer.has_answered else "abandoned", self._manner(), verdict, model=self.target.model
        )

    def _manner(self) -> str:
        if healing := self.healing:
            return "healed: " + HEALING_WORDS[healing.action].format(healing.rewound)
        return "on appeal" if self.attempt.sending.on_appeal else ""


def was_refused(records: Sequence[AttemptRecord]) -> bool:
    outcomes = {record.outcome for record in records}
    return "refused" in outcomes or ("overflow" in outcomes and outcomes <= {"overflow", "skipped"})


def outcome_of(
    request_id: str, route: Route, format_name: str, tried: Sequence[Tried], writer: Writer, has_given_up: bool
) -> Outcome:
    records, attempts = [one.record(writer) for one in tried], [one.attempt for one in tried]
    sent = [attempt for attempt in attempts if attempt.judge]
    verdicts = [record.verdict for record in records if record.verdict]
    first_token_at = next((attempt.first_token_at for attempt in sent if attempt.first_token_at), 0)
    first_release_at = next((attempt.first_release_at for attempt in sent if attempt.first_release_at), 0)
    is_timed = isinstance(writer, StreamWriter) and first_release_at
    return Outcome(
        id=request_id,
        result=_result_of(records, writer, has_given_up),
        mode=route.mode,
        format=format_name,
        model=(sent[-1].model or sent[-1].sending.target.model) if sent else "",
        substitute_for=route.requested_model if sent and sent[-1].sending.target.is_substitute else "",
        verdict=verdicts[-1] if verdicts else None,
        warnings=[] if has_given_up else _warnings_of(sent),
        attempts=records,
        healings=[healing for one in tried if (healing := one.healing)],
        prompt_tokens=writer.shown.prompt_tokens,
        completion_tokens=writer.shown.completion_tokens,
        wasted_tokens=_count_wasted(sent, writer),
        truncated=sent[-1].sending.truncated if sent else "",
        degraded=any(attempt.degraded for attempt in attempts),
        plugin_errors=[name for attempt in attempts for name in attempt.failed_plugins],
        first_token_delay=first_release_at - first_token_at if is_timed else None,
        longest_hold=max(attempt.longest_hold for attempt in sent) if is_timed else 0,
    )


def _result_of(records: Sequence[AttemptRecord], writer: Writer, has_given_up: bool) -> Result:
    if has_given_up:
        if any(record.outcome == "cut" for record in records):
            return "cut"
        return "refused" if was_refused(records) else "failed"
    if not writer.has_answered:
        return "abandoned"
    return "served" if len(records) == 1 else "rescued"


def _warnings_of(sent: Sequence[Attempt]) -> list[Flaw]:
    """Of the last attempt, and of those whose text it went on from."""
    warnings: dict[str, Flaw] = {}
    for attempt in reversed(sent):
        warnings |= {flaw.code: flaw for flaw in attempt.flaws.found}
        if not attempt.sending.is_prefilled:
            break
    return list(warnings.values())


def _count_wasted(sent: Sequence[Attempt], writer: Writer) -> int:
    if not writer.holds_back:
        return 0
    generated = sum(attempt.pieces for attempt in sent)
    questions = sum(attempt.sending.question_tokens for attempt in sent)
    return max(generated - writer.shown.pieces, 0) + questions
