"""The judge of one text: it feeds the detectors, and holds, releases or cuts."""

import logging
import math
from collections import deque
from dataclasses import replace
from time import perf_counter

from garblegate.detectors.api import Context, Detector, Job, Text, both_ends
from garblegate.detectors.hooks import Plugins, plugin_name
from garblegate.errors import Evidence, GarbledOutput
from garblegate.judge.blocks import BLOCK, DENSE_BLOCK, blocks_of
from garblegate.judge.verdict import SUSPICIOUS, Findings, verdict_of
from garblegate.steps import Do, RunJob, Steps

log = logging.getLogger(__name__)

RECENT = 8192  # characters that detectors can look back on: two copies of the longest loop that we look for
LONGEST_HOLD = 1024  # characters, so that a doubt that never settles does not silence a stream
SUSPICIOUS_AT_REST = 0.1  # text that has not started, or has been stopped, needs more trust to flow
EVIDENCE_KEPT = 4096  # characters of the prompt and of the text, for an operator to look at
STRONGEST_SHOWN = 99  # a strength may be infinite, which JSON cannot hold
SLOW_READ = 0.02  # seconds: about the time between two tokens
SLOW_READS_TO_WARN = 3  # in one text, since a busy machine can delay any one read

_named_as_slow: set[str] = set()


class TextJudge:
    """Call `add` with each piece of text, and run `judge` whenever it says so. Text before `safe` may be shown."""

    def __init__(self, context: Context, plugins: Plugins) -> None:
        self.length = 0
        self.safe = 0
        self.degraded = plugins.incomplete
        self.failed: list[str] = []
        """The detectors that raised."""
        self._context = context
        self._sensitivity = plugins.sensitivity
        self._text = Text()
        self._unread = ""
        self._is_flowing = False
        self._history: deque[tuple[int, Findings]] = deque(maxlen=EVIDENCE_KEPT // BLOCK)
        self._slow_reads: list[str] = []
        self._detectors: list[Detector] = []
        if (prompt := both_ends(context.prompt)) is not context.prompt:
            context = replace(context, prompt=prompt)
        for factory in plugins.detectors:
            try:
                self._detectors.append(factory(context))
            except Exception:
                self._note_failure(plugin_name(factory))

    @property
    def is_blank(self) -> bool:
        return not (self._text.recent.strip() or self._unread.strip())

    def add(self, piece: str) -> bool:
        """Returns whether there is now enough to judge."""
        self.length += len(piece)
        self._unread = unread = self._unread + piece
        return len(unread) >= (BLOCK if unread.isascii() else DENSE_BLOCK)

    def judge(self, finish: str | None = None) -> Steps[None]:
        """Reads each whole block, and with `finish` the rest too. Raises `GarbledOutput` on proof."""
        blocks = blocks_of(self._unread)
        block = next(blocks)
        for number, following in enumerate(blocks):
            if number:
                yield Do.PAUSE
            self._decide((yield from self._ask_detectors(block, None)))
            block = following
        self._unread = block
        if finish:
            self._decide((yield from self._ask_detectors(block, finish)))
            self._unread, self.safe = "", self.length

    def with_evidence(self, verdict: GarbledOutput) -> GarbledOutput:
        scores = [
            (end, {detector: min(finding.strength, STRONGEST_SHOWN) for finding, detector in findings})
            for end, findings in self._history
        ]
        kept = self._text.recent[-EVIDENCE_KEPT:]
        verdict.evidence = Evidence(
            prompt=self._context.prompt[-EVIDENCE_KEPT:],
            text=kept,
            start=self._text.end - len(kept),
            released=self.safe,
            finish=self._text.finish,
            scores=scores,
            threshold=1 / self._sensitivity,
        )
        return verdict

    def _ask_detectors(self, block: str, finish: str | None) -> Steps[Findings]:
        text = self._text
        text.block, text.finish, text.suspicion = block, finish, 0.0
        text.recent = (text.recent + block)[-RECENT:]
        text.end += len(block)
        findings: Findings = []
        for detector in self._detectors:
            try:
                began = perf_counter()
                found = detector.read(text)
                if (seconds := perf_counter() - began) > SLOW_READ:
                    self._note_slow_read(plugin_name(detector), seconds)
                if isinstance(found, Job):
                    if text.suspicion * self._sensitivity >= 1:
                        continue  # the case is proven without it
                    result = yield RunJob(found.run, found.urgent)
                    self.degraded |= result is None
                    found = found.then(result)
                if found is not None and found.strength > 0:
                    findings.append((found, plugin_name(detector)))
                    # Detectors often see the same symptom, so their evidence adds at right angles, not end to end.
                    text.suspicion = math.hypot(text.suspicion, found.strength)
            except Exception:
                self._detectors = [other for other in self._detectors if other is not detector]
                self._note_failure(plugin_name(detector))
        return findings

    def _decide(self, findings: Findings) -> None:
        end, suspicion = self._text.end, self._text.suspicion * self._sensitivity
        self._history.append((end, findings))
        if suspicion >= 1:
            raise self.with_evidence(verdict_of(findings, self._context.channel))
        self._is_flowing = suspicion < (SUSPICIOUS if self._is_flowing else SUSPICIOUS_AT_REST)
        self.safe = end if self._is_flowing else max(self.safe, end - LONGEST_HOLD)

    def _note_slow_read(self, detector: str, seconds: float) -> None:
        if detector in _named_as_slow:
            return
        self._slow_reads.append(detector)
        if self._slow_reads.count(detector) >= SLOW_READS_TO_WARN:
            _named_as_slow.add(detector)
            message = "The detector %s took %.0f ms on a block, and holds up every stream. It should return a Job"
            log.warning(message, detector, seconds * 1000)

    def _note_failure(self, detector: str) -> None:
        self.degraded = True
        self.failed.append(detector)
        log.exception("The detector %s failed, and sits out the rest of this text", detector)
