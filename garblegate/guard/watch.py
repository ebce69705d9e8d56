"""One text under watch: feeds the detectors, and holds, releases or cuts."""

import logging
import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from time import perf_counter
from typing import Any

from garblegate.detectors.api import Context, Detector, Finding, Job, Text, both_ends
from garblegate.detectors.hooks import Panel, plugin_name
from garblegate.errors import GarbledOutput
from garblegate.guard.evidence import Evidence

log = logging.getLogger(__name__)

BLOCK = 32  # about eight tokens of English
DENSE_BLOCK = 16  # about as many in a script that takes several bytes a character
RECENT = 8192
LONGEST_HOLD = 1024

SUSPICIOUS = 0.25
SUSPICIOUS_AT_REST = 0.1  # text that has not started, or has been stopped, needs more trust to flow
TRAIL, PROMPT_KEPT = 128, 4096  # the blocks and the characters of prompt that a cut keeps as evidence
SLOW_READ = 0.02  # seconds

_named_as_slow: set[str] = set()


class Pause:
    """There is much to judge at once, and here a driver may let other requests run."""


Judging = Generator[Job | Pause, Any, None]


class Watch:
    """Call `add` with each piece of text, and run `judge` whenever it says so. Text before `safe` may be shown."""

    def __init__(self, context: Context, panel: Panel) -> None:
        self.length = 0
        self.safe = 0
        self.degraded = panel.incomplete
        self.failed: list[str] = []
        self._channel = context.channel
        self._sensitivity = panel.sensitivity
        self._text = Text()
        self._flowing = False
        self._prompt = context.prompt[-PROMPT_KEPT:]
        self._trail: deque[tuple[int, list[tuple[Finding, Detector]]]] = deque(maxlen=TRAIL)
        self._slow_reads: deque[str] = deque(maxlen=8)
        self._unread = ""
        self._detectors: list[Detector] = []
        if (prompt := both_ends(context.prompt)) is not context.prompt:
            context = replace(context, prompt=prompt)
        for factory in panel.factories:
            try:
                self._detectors.append(factory(context))
            except Exception:
                self._report(plugin_name(factory))

    @property
    def latest(self) -> str:
        return self._text.recent + self._unread

    def add(self, piece: str) -> bool:
        """Take more text. Returns whether there is enough to judge."""
        self.length += len(piece)
        self._unread = unread = self._unread + piece
        return len(unread) >= (BLOCK if unread.isascii() else DENSE_BLOCK)

    def judge(self, finish: str | None = None) -> Judging:
        """Read each whole block; with `finish`, the rest too. Raises `GarbledOutput` on proof."""
        blocks = blocks_of(self._unread)
        block = next(blocks)
        for number, following in enumerate(blocks):
            if number:
                yield Pause()
            yield from self._read(block, None)
            block = following
        self._unread = block
        if finish:
            yield from self._read(self._unread, finish)
            self._unread = ""
            self.safe = self.length

    def _read(self, block: str, finish: str | None) -> Judging:
        text = self._text
        text.block, text.finish, text.suspicion = block, finish, 0.0
        text.recent = (text.recent + block)[-RECENT:]
        text.end += len(block)
        findings: list[tuple[Finding, Detector]] = []
        for detector in self._detectors:
            try:
                began = perf_counter()
                found = detector.read(text)
                if (seconds := perf_counter() - began) > SLOW_READ:
                    self._note_slow(detector, seconds)
                if isinstance(found, Job):
                    if text.suspicion * self._sensitivity >= 1:
                        continue
                    result = yield found
                    self.degraded |= result is None
                    found = found.then(result)
                if found is not None and found.strength > 0:
                    findings.append((found, detector))
                    # Detectors often see the same symptom, so their evidence adds at right angles, not end to end.
                    text.suspicion = math.hypot(text.suspicion, found.strength)
            except Exception:
                self._detectors = [other for other in self._detectors if other is not detector]
                self._report(plugin_name(detector))
        self._trail.append((text.end, findings))
        suspicion = text.suspicion * self._sensitivity
        if suspicion >= 1:
            raise self.with_evidence(_cut(findings, self._channel))
        self._flowing = suspicion < (SUSPICIOUS if self._flowing else SUSPICIOUS_AT_REST)
        self.safe = text.end if self._flowing else max(self.safe, text.end - LONGEST_HOLD)

    def with_evidence(self, cut: GarbledOutput) -> GarbledOutput:
        text = self._text
        scores = [
            (end, {plugin_name(by): min(found.strength, 99) for found, by in findings}) for end, findings in self._trail
        ]
        recent = text.recent[-TRAIL * BLOCK :]
        cut.evidence = Evidence(
            self._prompt, recent, text.end - len(recent), self.safe, text.finish, scores, 1 / self._sensitivity
        )
        return cut

    def _note_slow(self, detector: Detector, seconds: float) -> None:
        """A busy machine can delay any one read, so it takes several in one text."""
        self._slow_reads.append(name := plugin_name(detector))
        if self._slow_reads.count(name) >= 3 and name not in _named_as_slow:
            _named_as_slow.add(name)
            log.warning(
                "The detector %s took %.0f ms on a block, and holds up every stream. It should return a Job",
                name,
                seconds * 1000,
            )

    def _report(self, detector: str) -> None:
        self.degraded = True
        self.failed.append(detector)
        log.exception("The detector %s failed, and sits out the rest of this text", detector)


def blocks_of(text: str) -> Iterator[str]:
    """Whole blocks, and last whatever is left, if only an empty string."""
    start = 0
    while True:
        dense = len(text[start : start + DENSE_BLOCK].encode(errors="replace")) >= 2.5 * DENSE_BLOCK
        size = DENSE_BLOCK if dense else BLOCK
        yield text[start : start + size]
        if (start := start + size) > len(text):
            return


def _cut(findings: list[tuple[Finding, Detector]], channel: str) -> GarbledOutput:
    weighty = [pair for pair in findings if pair[0].strength >= SUSPICIOUS] or findings
    finding, detector = max(weighty, key=lambda pair: (pair[0].exact, pair[0].strength))
    earliest = min(other.onset for other, _ in weighty)
    onset = earliest if earliest < finding.onset - 2 * BLOCK else finding.onset  # junk often leads up to a loop
    where = f", from character {onset}" if onset else ""
    cause = next((other.cause for other, _ in findings if other.cause), "")
    advice = cause or "If other prompts fail too, run `garblegate doctor` on the back end."
    message = f"The model's output {finding.reason}{where}, so garblegate cut it. {advice}"
    return GarbledOutput(finding.code, message, plugin_name(detector), onset, channel, cause)
