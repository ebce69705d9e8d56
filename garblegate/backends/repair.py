"""Checks one model, repairs it if it can, and moves it out of the rotation and back."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Repair
from garblegate.backends.backend import Backend
from garblegate.backends.health import Health
from garblegate.backends.probe import Probe
from garblegate.backends.recognition import recognise
from garblegate.detectors.hooks import Plugins
from garblegate.errors import UpstreamUnavailable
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
        if loaded is not None and runtime.key_of(health.model) not in map(runtime.key_of, loaded):
            health.put_back()  # a check would load it, and whatever was wrong may have gone with it
            return False
        # To see whether the CPU is still needed would take a reload, so that repair lasts until the model is unloaded.
        lasting: Repair | None = "cpu" if health.remedy == "cpu" else None
        probe = Probe(client, runtime, self.plugins, health.model, health.load_options, lasting, QUESTION_SECONDS)
        health.last_check = check = yield from probe.check()
        if check.verdict == "unreachable":
            health.leave_undecided()
            return False
        if check.verdict != "failed":
            health.put_back(lasting)
            return False
        if not health.remedy:
            if not health.out:
                log.warning("%s leaves the rotation: %s gave %s", backend.name, ascii(health.model), check.detail)
            health.take_out()
        return (yield from self._repair(backend, probe, health))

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
                health.last_check = check
                health.put_back(remedy)
                return True
        if not health.out:
            health.remedy = None
            health.take_out()
        return False
