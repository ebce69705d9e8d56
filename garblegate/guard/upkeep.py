"""Checks back ends, repairs them, and moves them out of the rotation and back."""

import logging
import math
import time
from dataclasses import replace

from garblegate.adapters.recognition import recognise
from garblegate.errors import UpstreamUnavailable
from garblegate.guard.backend import Backend
from garblegate.guard.examiner import Examiner
from garblegate.guard.headers import for_backend
from garblegate.guard.health import FIRST_BACK_OFF, Health, Repair
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.guard.policy import Policy

log = logging.getLogger(__name__)

# llama-server does not exit while a connection is open, so a check that waited long would keep a dying one alive.
QUESTION_SECONDS = 30  # enough for a check's 24 tokens at one a second
LOAD_SECONDS = 180  # for a question that has the model loaded anew


def needs_tending(backend: Backend, policy: Policy) -> bool:
    if not policy.health_checks or policy.mode != "guard":
        return False
    if backend.streams and not (backend.runtime and backend.runtime.serves_in_parallel):
        return False
    return backend.survey_at <= time.monotonic() or any(health.is_due() for health in list(backend.health.values()))


def tend(backend: Backend, policy: Policy) -> Steps[None]:
    """The first time, it checks whatever is loaded. Later, whatever is due."""
    link = Link(backend, for_backend([], backend, policy))
    if backend.survey_at <= time.monotonic():
        yield from _survey(link)
    for health in list(backend.health.values()):
        if health.is_due():
            yield from examine(link, health, policy)


def _survey(link: Link) -> Steps[None]:
    backend = link.backend
    backend.survey_at = time.monotonic() + FIRST_BACK_OFF
    try:
        runtime = yield from recognise(link)
        loaded = yield from runtime.loaded_models(link)
    except UpstreamUnavailable:
        return
    if backend.runtime:
        backend.survey_at = math.inf
    for model, load_options in (loaded or {}).items():
        if not backend.known_health(model):
            health = backend.health_of(model)
            health.load_options = load_options
            health.check_now()


def examine(link: Link, health: Health, policy: Policy) -> Steps[bool]:
    """Returns whether it found the model broken, and repaired it."""
    was_out, health.examining = health.out, True
    try:
        return (yield from _examine(link, health, policy))
    except UpstreamUnavailable:
        _leave_undecided(health)
        return False
    finally:
        health.examining = False
        if was_out and not health.out:
            log.info("%s is back in the rotation with %s", link.backend.name, ascii(health.model))


def _examine(link: Link, health: Health, policy: Policy) -> Steps[bool]:
    runtime = yield from recognise(link)
    loaded = yield from runtime.loaded_models(link)
    if loaded is not None and runtime.key_of(health.model) not in map(runtime.key_of, loaded):
        health.put_back()  # a check would load it, and whatever was wrong may have gone with it
        return False
    # To see whether the CPU is still needed would take a reload, so that remedy lasts until the model is unloaded.
    remedy: Repair | None = "cpu" if health.remedy == "cpu" else None
    examiner = Examiner(link, runtime, policy.panel, health.model, health.load_options, remedy, QUESTION_SECONDS)
    health.last_check = check = yield from examiner.check()
    if check.verdict == "unreachable":
        _leave_undecided(health)
    elif check.verdict != "failed":
        health.put_back(remedy)
    else:
        if not health.out and not health.remedy:
            log.warning("%s leaves the rotation: %s gave %s", link.backend.name, ascii(health.model), check.detail)
        if not health.remedy:
            health.take_out()
        return (yield from _repair(examiner, health, policy))
    return False


def _repair(examiner: Examiner, health: Health, policy: Policy) -> Steps[bool]:
    for repair in policy.repairs:
        if repair not in examiner.runtime.repairs:
            continue
        remedy = None if repair == "reload" else repair
        if repair == "reload" and not (yield from examiner.runtime.reload(examiner.link, health.model)):
            continue
        timeout = QUESTION_SECONDS if repair == "cache" else LOAD_SECONDS
        check = yield from replace(examiner, remedy=remedy, timeout=timeout).check()
        if check.verdict == "passed":
            if remedy is None or remedy != health.remedy:
                log.warning("%s answers well again after the repair %r", examiner.link.backend.name, repair)
            health.last_check = check
            health.put_back(remedy)
            return True
    if not health.out:
        health.remedy = None
        health.take_out()
    return False


def _leave_undecided(health: Health) -> None:
    if health.out:
        health.take_out()
    else:
        health.put_back(health.remedy)
