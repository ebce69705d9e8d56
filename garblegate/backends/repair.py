"""Checks one model, repairs it if it can, and moves it out of the rotation and back."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Repair
from garblegate.backends.backend import Backend
from garblegate.backends.health import Health
from garblegate.backends.probe import Probe
from garblegate.backends.recognition import recognise
from garblegate.detectors.hooks import Plugins
from garblegate.errors import Postponed, UpstreamUnavailable
from garblegate.steps import Steps

log = logging.getLogger(__name__)

# llama-server does not exit while a connection is open, so a check that waited long would keep a dying one alive.
QUESTION_SECONDS = 30  # enough for a check's 24 tokens at one a second
LOAD_SECONDS = 180  # for a question that has the model loaded anew


@dataclass(frozen=True, slots=True)
class HealthChecks:
    plugins: Plugins
    repairs: Sequence[Repair]
    """In the order in which they are tried."""

    def check(self, backend: Backend, client: BackendClient, health: Health) -> Steps[bool]:
        """Returns whether it found the model broken, and repaired it."""
        was_out, health.is_being_checked = health.out, True
        try:
            return (yield from self._check(backend, client, health))
        except Postponed:
            health.check_later()
            return False
        except UpstreamUnavailable:
            health.leave_undecided()
            return False
        finally:
            health.is_being_checked = False
            if was_out and not health.out:
                log.info("%s is back in the rotation with %s", backend.name, ascii(health.model))

    def _check(self, backend: Backend, client: BackendClient, health: Health) -> Steps[bool]:
        runtime = yield from recognise(backend, client)
        loaded = yield from runtime.loaded_models(client)
        if not _is_loaded(backend, health.model, loaded):
            health.put_back()  # a check would load it, and whatever was wrong may have gone with it
            return False
        # To see whether the CPU is still needed would take a reload, so that repair lasts until the model is unloaded.
        lasting: Repair | None = "cpu" if health.remedy == "cpu" else None
        load_options = backend.load_options_of(health.model, loaded or {}) or health.load_options
        probe = Probe(client, runtime, self.plugins, health.model, load_options, lasting, QUESTION_SECONDS)
        health.note_check(check := (yield from probe.check()))
        if check.verdict == "unreachable":
            health.leave_undecided()
            return False
        if not health.condemns(check):
            health.put_back(lasting)
            return False
        if not health.remedy:
            if not health.out:
                log.warning("%s leaves the rotation: %s gave %s", backend.name, ascii(health.model), check.detail)
            health.take_out()
        if health.may_be_repaired() and (yield from self._repair(backend, probe, health)):
            return True
        if not health.out:
            health.remedy = None
            health.take_out()
        return False

    def _repair(self, backend: Backend, probe: Probe, health: Health) -> Steps[bool]:
        for repair in self.repairs:
            if repair not in probe.runtime.repairs:
                continue
            if repair == "reload" and not (
                yield from probe.runtime.reload(probe.client, health.model, backend.streams)
            ):
                continue
            remedy = None if repair == "reload" else repair
            timeout = QUESTION_SECONDS if repair == "cache" else LOAD_SECONDS
            check = yield from replace(probe, remedy=remedy, timeout=timeout).check()
            if check.verdict == "passed":
                if remedy is None or remedy != health.remedy:
                    log.warning("%s answers well again after the repair %r", backend.name, repair)
                health.note_check(check)
                health.put_back(remedy)
                return True
            if repair != "cache":
                health.note_failed_repairs()
            if repair == "cpu":  # or it would stay there, and be slow as well
                yield from probe.runtime.reload(probe.client, health.model, backend.streams)
        return False


def _is_loaded(backend: Backend, model: str, loaded: Collection[str] | None) -> bool:
    """A runtime that does not say may swap models, and then holds only the one that was last asked for."""
    if loaded is None:
        has_one_model = len(list(backend.catalogue.models)) == 1
        return has_one_model or backend.last_model in ("", model)
    return backend.key_of(model) in map(backend.key_of, loaded)
