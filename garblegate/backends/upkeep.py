"""Decides what is due to be found out about a back end in the background. Whoever has a driver runs it."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from garblegate.adapters.client import BackendClient
from garblegate.backends.backend import JSON_HEADERS, UNRECOGNISED, Backend
from garblegate.backends.fingerprinting import is_fingerprint_due, take_fingerprint
from garblegate.backends.health import FIRST_BACK_OFF, Health
from garblegate.backends.keys import present_key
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
    takes_fingerprints: bool = False

    def is_due(self) -> bool:
        if self.backend.has_upkeep_running or self.backend.may_be_disturbed():
            return False
        is_question_due = self._is_key_question_due() or self._is_first_look_due()
        return is_question_due or bool(self._due_checks() or self._due_fingerprints())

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
        if self._is_first_look_due():
            yield from self._find_loaded()
        for health, checks in self._due_checks():
            if health.is_due():
                yield from checks.check(backend, self._client_for(health), health)
        for health, checks in self._due_fingerprints():
            if is_fingerprint_due(backend, health):
                yield from take_fingerprint(backend, health, checks.plugins)

    def _client_for(self, health: Health) -> BackendClient:
        """After a request for another model, this one may be gone, and a question would load it again."""
        backend, requests = self.backend, self.backend.requests

        def must_give_way() -> bool:
            is_for_another = backend.key_of(backend.last_model) != backend.key_of(health.model)
            return backend.may_be_disturbed() or (backend.requests != requests and is_for_another)

        return backend.client(must_give_way=must_give_way)

    def _due_checks(self) -> list[tuple[Health, HealthChecks]]:
        return self._with_checks([health for health in list(self.backend.health.values()) if health.is_due()])

    def _due_fingerprints(self) -> list[tuple[Health, HealthChecks]]:
        healths = list(self.backend.health.values()) if self.takes_fingerprints else []
        return self._with_checks([health for health in healths if is_fingerprint_due(self.backend, health)])

    def _with_checks(self, healths: list[Health]) -> list[tuple[Health, HealthChecks]]:
        return [(health, checks) for health in healths if (checks := self.checks_for(health.model))]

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
            health = backend.health_of(model)
            if not (health.last_check or health.check_at):
                health.load_options = load_options
                health.check_now()

    def _postpone(self) -> None:
        """So that a fault of our own is not met again several times a second."""
        for health in list(self.backend.health.values()):
            if health.is_due():
                health.leave_undecided()
