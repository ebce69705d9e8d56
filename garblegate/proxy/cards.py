"""What the dashboard says of each back end."""

from dataclasses import asdict

from garblegate.backends.backend import Backend
from garblegate.backends.health import Health
from garblegate.doctor import causes
from garblegate.wire.documents import Json

ADVICE = {
    "down": causes.NOT_LISTENING,
    "hanging": causes.HANGING,
    "refusing": causes.WANTS_A_KEY,
    "failing": causes.RUNTIME_ERROR,
}
NOT_CHECKED_HERE = "It was cut several times running, or another replica found it broken. A check will follow."


def describe(backend: Backend) -> Json:
    condition = backend.condition
    return {
        "name": backend.name,
        "runtime": backend.runtime and backend.runtime.name,
        "state": condition.state,
        "since": condition.since,
        "why": condition.detail,
        "advice": ADVICE.get(condition.state),
        "streams": backend.streams,
        "models": [_describe_model(backend, key) for key in dict.fromkeys([*backend.health, *backend.windows])],
    }


def _describe_model(backend: Backend, key: str) -> Json:
    health, (_, window) = backend.health.get(key) or Health(key), backend.windows.get(key, (0, None))
    sizes = (window.loaded, backend.trained_window or window.trained) if window else ()
    return {
        "model": health.model,
        "window": min(filter(None, (*sizes, backend.context_window)), default=None),
        "out": health.out,
        "out_since": health.out_since,
        "drifted_since": health.drift.since,
        "distance": health.drift.distance,
        "advice": _advice_for(health),
        "remedy": health.remedy,
        "check": health.last_check and asdict(health.last_check),
    }


def _advice_for(health: Health) -> str | None:
    if health.out:
        check = health.last_check
        return causes.of_check(check) if check and check.verdict != "passed" else NOT_CHECKED_HERE
    return causes.DRIFT if health.drift.since else None
