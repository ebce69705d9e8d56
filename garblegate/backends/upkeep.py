"""Decides what is due to be found out about a back end in the background. Whoever has a driver runs it."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from garblegate.backends.backend import JSON_HEADERS, UNRECOGNISED, Backend
from garblegate.backends.health import FIRST_BACK_OFF, Health
from garblegate.backends.keys import present_key
from garblegate.backends.listing import learn_models
from garblegate.backends.recognition import recognise
from garblegate.backends.repair import HealthChecks
from garblegate.errors import UpstreamUnavailable
from garblegate.steps import Steps

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Upkeep:
    backend: Backend
    checks_for: Callable[[str], HealthChecks | None]
    learns_keys: bool
    """Whether fallbacks need to know if this back end asks for a key."""
    lists_models: bool = False

    def is_due(self) -> bool:
        if self.backend.has_upkeep_running or self.backend.may_be_disturbed():
            return False
        is_question_due = self._is_key_question_due() or self._is_listing_due() or self._is_first_look_due()
        return is_question_due or bool(self._due_checks())

    def run(self) -> Steps[None]:
        """It does nothing if another run got there first."""
        if not self.is_due():
            return
        self.backend.has_upkeep_running = True
        try:
            yield from self._run()
        except Exception:
            log.exception("The check of %s failed", self.backend.name)
            self._postpone()
        finally:
            self.backend.has_upkeep_running = False

    def _run(self) -> Steps[None]:
        backend = self.backend
        if self._is_key_question_due():
            client, runtime = backend.client(JSON_HEADERS), backend.runtime or UNRECOGNISED
            backend.keys.note_reply_without_key((yield from present_key(client, runtime, "")))
        if self._is_listing_due():
            yield from learn_models(backend, backend.client())
        if self._is_first_look_due():
            yield from self._find_loaded()
        for health, checks in self._due_checks():
            if health.is_due():
                yield from checks.check(backend, backend.client(), health)

    def _due_checks(self) -> list[tuple[Health, HealthChecks]]:
        due = [health for health in list(self.backend.health.values()) if health.is_due()]
        return [(health, checks) for health in due if (checks := self.checks_for(health.model))]

    def _is_listing_due(self) -> bool:
        return self.lists_models and self.backend.catalogue.refresh_at <= time.monotonic()

    def _is_key_question_due(self) -> bool:
        return self.learns_keys and self.backend.keys.ask_at <= time.monotonic()

    def _is_first_look_due(self) -> bool:
        return self.backend.find_loaded_at <= time.monotonic() and self.checks_for("") is not None

    def _find_loaded(self) -> Steps[None]:
        """Makes a check due for each model that is loaded."""
        backend, client = self.backend, self.backend.client()
        backend.find_loaded_at = time.monotonic() + FIRST_BACK_OFF
        try:
            runtime = yield from recognise(backend, client)
            loaded = yield from runtime.loaded_models(client)
        except UpstreamUnavailable:
            return
        if backend.runtime:
            backend.find_loaded_at = math.inf
        for model, load_options in (loaded or {}).items():
            if not backend.known_health(model) and self.checks_for(model):
                health = backend.health_of(model)
                health.load_options = load_options
                health.check_now()

    def _postpone(self) -> None:
        """So that a fault of our own is not met again several times a second."""
        for health in list(self.backend.health.values()):
            if health.is_due():
                health.leave_undecided()
