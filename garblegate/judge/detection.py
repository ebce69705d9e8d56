"""Feeds one text to the detectors, block by block, and keeps what they found."""

import logging
import math
from collections import deque
from time import perf_counter
from typing import Any

from garblegate.detectors.api import Context, Detector, Finding, Job, Text
from garblegate.detectors.hooks import Plugins, plugin_name
from garblegate.errors import Evidence
from garblegate.judge.blocks import BLOCK
from garblegate.judge.verdict import Findings
from garblegate.steps import RunJob, Steps

log = logging.getLogger(__name__)

RECENT = 8192  # characters that detectors can look back on: two copies of the longest loop that we look for
EVIDENCE_KEPT = 4096  # characters of the prompt and of the text, for an operator to look at
STRONGEST_SHOWN = 99  # a strength may be infinite, which JSON cannot hold
JOB_WAIT = 1.0  # seconds that a text waits for any job
QUEUE_WAIT = 40.0  # and in all, for those that queue by priority. Under overload, this wait is what slows the load
SLOW_READ = 0.02  # seconds: about the time between two tokens
SLOW_READS_TO_WARN = 3  # in one text, since a busy machine can delay any one read

_named_as_slow: set[str] = set()


class Detection:
    def __init__(self, context: Context, plugins: Plugins) -> None:
        self.context = context
        self.text = Text()
        self.has_skipped_a_job = False
        self.failed: list[str] = []
        """The detectors that raised."""
        self.flaws: Findings = []
        """The defects and blemishes that were found in the latest block."""
        self._sensitivity = plugins.sensitivity
        self._history: deque[tuple[int, Findings]] = deque(maxlen=EVIDENCE_KEPT // BLOCK)
        self._waited = 0.0
        self._slow_reads: list[str] = []
        self._detectors: list[Detector] = []
        for factory in plugins.detectors:
            try:
                self._detectors.append(factory(context))
            except Exception:
                self._note_failure(plugin_name(factory))

    @property
    def suspicion(self) -> float:
        """After the latest block. 1 is proof."""
        return self.text.suspicion * self._sensitivity

    def read(self, block: str, finish: str | None) -> Steps[Findings]:
        text = self.text
        text.block, text.finish, text.suspicion, text.strongest = block, finish, 0.0, 0.0
        text.recent = (text.recent + block)[-RECENT:]
        text.end += len(block)
        findings: Findings = []
        self.flaws = []
        for detector in self._detectors:
            try:
                began = perf_counter()
                found = detector.read(text)
                if (seconds := perf_counter() - began) > SLOW_READ:
                    self._note_slow_read(detector, seconds)
                if isinstance(found, Job):
                    if self.suspicion >= 1:
                        continue  # the case is proven without it
                    found = found.then((yield from self._run(found)))
                if found is not None:
                    for finding in found if isinstance(found, list) else [found]:
                        self._weigh(finding, plugin_name(detector), findings)
            except Exception:
                self._detectors = [other for other in self._detectors if other is not detector]
                self._note_failure(plugin_name(detector))
        self._history.append((text.end, findings))
        return findings

    def evidence(self, offset: int, released: int) -> Evidence:
        """`offset` is where this text starts in the one that the client sees."""
        scores = [
            (offset + end, {detector: min(finding.strength, STRONGEST_SHOWN) for finding, detector in findings})
            for end, findings in self._history
        ]
        kept = self.text.recent[-EVIDENCE_KEPT:]
        return Evidence(
            prompt=self.context.prompt[-EVIDENCE_KEPT:],
            text=kept,
            start=offset + self.text.end - len(kept),
            released=released,
            finish=self.text.finish,
            scores=scores,
            threshold=1 / self._sensitivity,
        )

    def _run(self, job: Job) -> Steps[Any]:
        patience = JOB_WAIT if job.priority is None else max(QUEUE_WAIT - self._waited, JOB_WAIT)
        began = perf_counter()
        result = yield RunJob(job.run, job.urgent, job.priority, patience)
        self._waited += perf_counter() - began
        self.has_skipped_a_job |= result is None and (job.urgent or job.priority is None)
        return result

    def _weigh(self, finding: Finding, detector: str, findings: Findings) -> None:
        if finding.weight != "garbage":
            self.flaws.append((finding, detector))
        elif finding.strength > 0:
            findings.append((finding, detector))
            # Detectors often see the same symptom, so their evidence adds at right angles, not end to end.
            self.text.suspicion = math.hypot(self.text.suspicion, finding.strength)
            self.text.strongest = max(self.text.strongest, finding.strength)

    def _note_slow_read(self, slow: Detector, seconds: float) -> None:
        """The advice is for a plugin's author. A built-in detector is slow only when the machine is."""
        detector = plugin_name(slow)
        if detector in _named_as_slow or type(slow).__module__.startswith("garblegate."):
            return
        self._slow_reads.append(detector)
        if self._slow_reads.count(detector) >= SLOW_READS_TO_WARN:
            _named_as_slow.add(detector)
            message = "The detector %s took %.0f ms on a block, and holds up every stream. It should return a Job"
            log.warning(message, detector, seconds * 1000)

    def _note_failure(self, detector: str) -> None:
        self.failed.append(detector)
        log.exception("The detector %s failed, and sits out the rest of this text", detector)
