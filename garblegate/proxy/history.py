"""The recent past, in bounded memory, for the dashboard."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from garblegate.backends.backend import Backend
from garblegate.doctor import causes
from garblegate.errors import Evidence, Flaw, GarbledOutput
from garblegate.exchange.outcome import AttemptRecord, Outcome
from garblegate.wire.documents import Json

MOST_REQUESTS = 2000
MOST_INCIDENTS = 100  # which also keep their text
MOST_LISTED = 100
LONGEST_NAME = 256  # characters of a model's name, which a client chooses
MINUTES = 60
EXCERPT = 120
NO_EVIDENCE = Evidence("", "", 0, 0, None, [], 1)

Found = tuple[AttemptRecord, GarbledOutput | Flaw]


@dataclass(frozen=True, slots=True)
class Incident:
    summary: Json
    record: Json
    findings: Sequence[Found]
    cause: str
    """As it was known then."""


class History:
    def __init__(self, backends: Callable[[], Sequence[Backend]]) -> None:
        self.totals: Counter[str] = Counter()
        self._backends = backends
        self._minutes: deque[tuple[int, Counter[str]]] = deque(maxlen=MINUTES)
        self._requests: deque[tuple[Json, Json]] = deque(maxlen=MOST_REQUESTS)
        """The summary and the outcome record of each, the latest first."""
        self._incidents: deque[Incident] = deque(maxlen=MOST_INCIDENTS)

    def record(self, outcome: Outcome) -> None:
        now, findings = time.time(), _findings_of(outcome)
        summary = _summary(now, outcome, findings)
        record = outcome.as_json() | {
            "model": summary["model"],
            "substitute_for": outcome.substitute_for[:LONGEST_NAME],
        }
        if not self._minutes or self._minutes[-1][0] != now // 60:
            self._minutes.append((int(now // 60), Counter()))
        self._minutes[-1][1][summary["result"]] += 1
        self.totals[summary["result"]] += 1
        self._requests.appendleft((summary, record))
        if findings:
            with_excerpt = summary | {"excerpt": _excerpt(findings[0][1])}
            self._incidents.appendleft(Incident(with_excerpt, record, findings, self._likely_cause(*findings[0])))

    def timeline(self) -> list[Json]:
        counts, now = dict(self._minutes), int(time.time() // 60)
        return [{"at": minute * 60, **counts.get(minute, {})} for minute in range(now - MINUTES + 1, now + 1)]

    def incidents(self) -> list[Json]:
        return [incident.summary for incident in self._incidents]

    def search(self, request_id: str, backend: str, model: str, code: str) -> Json:
        """The incidents, or with any of these the requests of every kind that match. Also what there is to choose."""
        by_id = {summary["id"]: summary for summary, _ in self._requests} | {one["id"]: one for one in self.incidents()}
        wanted = {"backends": backend, "models": model, "codes": code}
        found = [
            summary
            for summary in by_id.values()
            if request_id.strip().lower() in summary["id"]
            and all(not value or value in summary[key] for key, value in wanted.items())
        ]
        choices = {key: sorted({value for summary in by_id.values() for value in summary[key]}) for key in wanted}
        is_search = request_id or backend or model or code
        return {"requests": found[:MOST_LISTED] if is_search else self.incidents(), "choices": choices}

    def details(self, request_id: str) -> Json | None:
        for incident in self._incidents:
            if incident.summary["id"] == request_id:
                findings = [_shown(*found) for found in incident.findings]
                return incident.record | incident.summary | {"findings": findings, "cause": incident.cause}
        requests = (record | summary for summary, record in self._requests if summary["id"] == request_id)
        return next((request | {"findings": []} for request in requests), None)

    def _likely_cause(self, attempt: AttemptRecord, finding: GarbledOutput | Flaw) -> str:
        backend = next((backend for backend in self._backends() if backend.name == attempt.backend), None)
        health = backend.known_health(attempt.model) if backend else None
        if isinstance(finding, GarbledOutput) and finding.cause:
            return finding.cause
        if health and health.is_condemned and health.last_check:
            return causes.of_check(health.last_check)
        if health and health.drift.since:
            return causes.DRIFT
        if isinstance(finding, Flaw):
            return causes.DEFECT if finding.weight == "defect" else causes.BLEMISH
        if finding.code == "leaked_tokens":
            return causes.STOP_TOKENS
        return {True: causes.ONE_PROMPT, False: causes.UNSOUND, None: causes.NOT_KNOWN}[attempt.is_sound]


def _findings_of(outcome: Outcome) -> list[Found]:
    given_up = [(attempt, found) for attempt in outcome.attempts if (found := attempt.verdict or attempt.defect)]
    return [*given_up, *((outcome.attempts[-1], flaw) for flaw in outcome.warnings)]


def _summary(at: float, outcome: Outcome, findings: Sequence[Found]) -> Json:
    """It has none of the text."""
    result: str = outcome.result
    if outcome.mode == "observe" and outcome.verdict:
        result = "observed"
    elif result == "served" and outcome.warnings:
        result = "warned"
    elif result == "served" and outcome.degraded:
        result = "degraded"
    backends = list(dict.fromkeys(attempt.backend for attempt in outcome.attempts))
    models = dict.fromkeys(
        name[:LONGEST_NAME] for name in (outcome.model, *(one.model for one in outcome.attempts)) if name
    )
    codes = list(dict.fromkeys(finding.code for _, finding in findings))
    codes += ["degraded"] if outcome.degraded else []
    return {
        "id": outcome.id,
        "at": at,
        "result": result,
        "backend": findings[0][0].backend if findings else "".join(backends[-1:]),
        "model": outcome.model[:LONGEST_NAME],
        "code": "".join(codes[:1]),
        "backends": backends,
        "models": list(models),
        "codes": codes,
    }


def _excerpt(finding: GarbledOutput | Flaw) -> str:
    evidence = finding.evidence or NO_EVIDENCE
    return evidence.text[max(finding.onset - evidence.start, 0) :][:EXCERPT]


def _shown(attempt: AttemptRecord, finding: GarbledOutput | Flaw) -> Json:
    about = {"backend": attempt.backend, "outcome": attempt.outcome, "weight": "garbage"}
    return about | finding.as_json() | {"evidence": asdict(finding.evidence or NO_EVIDENCE)}
