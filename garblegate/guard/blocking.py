"""The public guard for one text."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from garblegate.detectors.api import Context, Job
from garblegate.detectors.hooks import DetectorFactory, Panel, load_panel
from garblegate.errors import GarbledOutput
from garblegate.guard.watch import Watch
from garblegate.reference import Reference, choose_reference

log = logging.getLogger(__name__)


class Guard:
    """Holds back a stream of text until it looks healthy, and raises `GarbledOutput` once it is proven not to be.

    It waits for slow detectors, so the same text always gets the same verdict.
    """

    def __init__(
        self,
        prompt: str = "",
        *,
        reference: bool | str | Reference = True,
        sensitivity: float = 1.0,
        detectors: Sequence[DetectorFactory] | Panel | None = None,
    ) -> None:
        """`reference` is whether to use the reference model, or which. `detectors` replace the installed ones."""
        if detectors is None:
            detectors = load_panel(choose_reference(reference), sensitivity)
        self._watch = Watch(
            Context(prompt), detectors if isinstance(detectors, Panel) else Panel(detectors, sensitivity)
        )
        self._held = ""
        self._cut: GarbledOutput | None = None

    @property
    def degraded(self) -> bool:
        """Whether a detector has failed, or its job."""
        return self._watch.degraded

    def feed(self, chunk: str) -> str:
        """Take the next chunk. Returns the text that is now safe to show, often none."""
        self._held += chunk
        return self._release(None) if self._watch.add(chunk) or self._cut else ""

    def finish(self, reason: str = "stop") -> str:
        """End the text, with "stop" or "length". Returns all that was still held."""
        return self._release(reason or "stop")

    def _release(self, finish: str | None) -> str:
        if self._cut:
            raise self._cut
        judging, result = self._watch.judge(finish), None
        try:
            with suppress(StopIteration):
                while True:
                    wanted = judging.send(result)
                    result = run_job(wanted) if isinstance(wanted, Job) else None
        except GarbledOutput as cut:
            self._cut = cut
            raise
        count = len(self._held) - (self._watch.length - self._watch.safe)
        released, self._held = self._held[:count], self._held[count:]
        return released


def run_job(job: Job) -> Any:
    """A job that fails counts as skipped."""
    try:
        return job.run()
    except Exception:
        log.exception("A detector's job failed")
        return None
