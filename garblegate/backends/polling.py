"""Keeps what is known of a back end up to date, with questions that generate nothing and load nothing."""

import logging
import time
from contextlib import suppress

from garblegate.adapters.runtime import Run
from garblegate.backends.backend import Backend
from garblegate.backends.listing import learn_models
from garblegate.errors import UpstreamUnavailable
from garblegate.steps import Steps
from garblegate.wire.base import MALFORMED

log = logging.getLogger(__name__)


class Polling:
    """It runs apart from the upkeep, so that a long check does not hide that the back end has died."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._is_running = False
        self._polled_at = 0.0

    def is_due(self) -> bool:
        backend = self.backend
        return not self._is_running and backend.poll_at <= time.monotonic() and not backend.may_be_disturbed()

    def run(self) -> Steps[None]:
        if not self.is_due():
            return
        backend, began, self._is_running = self.backend, time.monotonic(), True
        try:
            reply = yield from learn_models(backend, backend.client())
            if reply and reply.head.status == 200 and backend.runtime:
                with suppress(UpstreamUnavailable, *MALFORMED):
                    self._note_runs((yield from backend.runtime.runs(backend.client(), reply.json)), began)
        except Exception:
            log.exception("The poll of %s failed", backend.name)
        finally:
            backend.note_polled()
            self._is_running = False

    def _note_runs(self, runs: dict[str, Run], began: float) -> None:
        backend = self.backend
        new = {model: run for model, run in runs.items() if backend.runs.get(model) != run}
        if len(new) == len(runs):  # nothing that was loaded at the poll before still is
            backend.emptied_at = self._polled_at
        for model, run in new.items():
            health = backend.health_of(model)
            health.note_new_run(model if backend.key_of(model) == "" else health.model)
            health.drift.note_new_run(run.weights)
        backend.runs, self._polled_at = runs, began
