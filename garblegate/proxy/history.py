"""The recent past, in bounded memory, for the dashboard."""

import time
from collections import Counter, deque
from dataclasses import asdict

from garblegate.backends.backend import Backend
from garblegate.doctor import causes
from garblegate.errors import Evidence, Flaw, GarbledOutput
from garblegate.exchange.outcome import Outcome
from garblegate.wire.documents import Json

MOST_INCIDENTS = 100
MINUTES = 60
EXCERPT = 120
ONE_PROMPT = "The back end passed its check after this, so the model probably lost its way on this one prompt."


class History:
    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self._minutes: deque[tuple[int, Counter[str]]] = deque(maxlen=MINUTES)
        self._incidents: deque[tuple[float, Outcome]] = deque(maxlen=MOST_INCIDENTS)

    def record(self, outcome: Outcome) -> None:
        now = time.time()
        if not self._minutes or self._minutes[-1][0] != now // 60:
            self._minutes.append((int(now // 60), Counter()))
        self._minutes[-1][1][outcome.result] += 1
        self.totals[outcome.result] += 1
        if outcome.warnings:
            self.totals["warned"] += 1
        if _findings(outcome):
            self._incidents.appendleft((now, outcome))

    def timeline(self) -> list[Json]:
        counts, now = dict(self._minutes), int(time.time() // 60)
        return [{"at": minute * 60, **counts.get(minute, {})} for minute in range(now - MINUTES + 1, now + 1)]

    def incidents(self) -> list[Json]:
        return [_summary(at, outcome) for at, outcome in self._incidents]

    def incident(self, request_id: str, backends: list[Backend]) -> Json | None:
        at, outcome = next((pair for pair in self._incidents if pair[1].id == request_id), (0, None))
        if outcome is None:
            return None
        name, verdict = _findings(outcome)[0]
        backend = next((backend for backend in backends if backend.name == name), Backend(name))
        evidence = asdict(verdict.evidence or Evidence("", "", 0, 0, None, [], 1))
        about = {"verdict": verdict.as_json(), "evidence": evidence, "cause": _likely_cause(verdict, backend, at)}
        return outcome.as_json() | _summary(at, outcome) | about


def _findings(outcome: Outcome) -> list[tuple[str, GarbledOutput | Flaw]]:
    """Each with its back end."""
    given_up = [(one.backend, found) for one in outcome.attempts if (found := one.verdict or one.defect)]
    return [*given_up, *((outcome.attempts[-1].backend, flaw) for flaw in outcome.warnings)]


def _summary(at: float, outcome: Outcome) -> Json:
    backend, verdict = _findings(outcome)[0]
    evidence = verdict.evidence
    excerpt = evidence.text[max(verdict.onset - evidence.start, 0) :][:EXCERPT] if evidence else ""
    result: str = "observed" if outcome.mode == "observe" else outcome.result
    if result == "served":
        result = "warned"
    return {"id": outcome.id, "at": at, "result": result, "backend": backend, "code": verdict.code, "excerpt": excerpt}


def _likely_cause(verdict: GarbledOutput | Flaw, backend: Backend, at: float) -> str:
    if isinstance(verdict, Flaw):
        return causes.DEFECT if verdict.weight == "defect" else causes.BLEMISH
    if verdict.cause:
        return verdict.cause
    if verdict.code == "leaked_tokens":
        return "The chat template or the stop tokens probably do not match the model."
    checks = [health.last_check for health in backend.health.values() if health.last_check]
    if failed := next((check for check in checks if check.verdict == "failed"), None):
        return causes.LATER_TURNS if failed.turn > 1 else causes.COMPUTATION
    if any(check.verdict == "passed" and check.at > at for check in checks):
        return ONE_PROMPT
    return f"Not known yet. If this happens on other prompts too, run garblegate doctor on {backend.name}."
