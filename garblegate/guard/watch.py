"""One text under watch: feeds the detectors, and holds, releases or cuts."""

import logging
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

from garblegate.detectors.api import Context, Detector, Finding, Job, Text
from garblegate.detectors.hooks import DetectorFactory
from garblegate.errors import GarbledOutput

log = logging.getLogger(__name__)

BLOCK = 32  # about eight tokens of English
DENSE_BLOCK = 16  # about as many in a script that takes several bytes a character
RECENT = 8192
LONGEST_HOLD = 1024
PROMPT_EVIDENCE = 65536  # of a longer prompt, detectors see both ends
SUSPICIOUS = 0.25

Judging = Generator[Job, Any, None]


class Watch:
    """Call `add` with each piece of text, and run `judge` whenever it says so. Text before `safe` may be shown."""

    def __init__(self, context: Context, factories: Sequence[DetectorFactory]) -> None:
        self.length = 0
        self.safe = 0
        self.degraded = False
        self._text = Text()
        self._unread = ""
        self._detectors: list[Detector] = []
        if len(context.prompt) > PROMPT_EVIDENCE:
            half = PROMPT_EVIDENCE // 2
            context = replace(context, prompt=f"{context.prompt[:half]}\n{context.prompt[-half:]}")
        for factory in factories:
            try:
                self._detectors.append(factory(context))
            except Exception:
                self._report(getattr(factory, "name", factory))

    def add(self, piece: str) -> bool:
        """Take more text. Returns whether there is enough to judge."""
        self.length += len(piece)
        self._unread = unread = self._unread + piece
        return len(unread) >= (BLOCK if unread.isascii() else DENSE_BLOCK)

    def judge(self, finish: str | None = None) -> Judging:
        """Read each whole block; with `finish`, the rest too. Raises `GarbledOutput` on proof."""
        unread, done = self._unread, 0
        while done + (size := _block_size(unread[done : done + DENSE_BLOCK])) <= len(unread):
            yield from self._read(unread[done : done + size], None)
            done += size
        self._unread = unread[done:]
        if finish:
            yield from self._read(self._unread, finish)
            self._unread = ""
            self.safe = self.length

    def _read(self, block: str, finish: str | None) -> Judging:
        text = self._text
        text.block, text.finish = block, finish
        text.recent = (text.recent + block)[-RECENT:]
        text.end += len(block)
        findings: list[tuple[Finding, Detector]] = []
        for detector in self._detectors:
            try:
                found = detector.read(text)
                if isinstance(found, Job):
                    result = yield found
                    self.degraded |= result is None
                    found = found.then(result)
                if found is not None and found.strength > 0:
                    findings.append((found, detector))
            except Exception:
                self._detectors = [other for other in self._detectors if other is not detector]
                self._report(detector.name)
        suspicion = sum(finding.strength for finding, _ in findings)
        if suspicion >= 1:
            raise _cut(*max(findings, key=lambda pair: pair[0].strength))
        self.safe = text.end if suspicion < SUSPICIOUS else max(self.safe, text.end - LONGEST_HOLD)

    def _report(self, detector: object) -> None:
        self.degraded = True
        log.exception("The detector %s failed, and sits out the rest of this text", detector)


def _block_size(opening: str) -> int:
    return DENSE_BLOCK if len(opening.encode(errors="replace")) >= 2.5 * DENSE_BLOCK else BLOCK


def _cut(finding: Finding, detector: Detector) -> GarbledOutput:
    where = f", from character {finding.onset}" if finding.onset else ""
    message = (
        f"The model's output {finding.reason}{where}, so garblegate cut it. "
        "If other prompts fail too, restart the runtime or try it without GPU offload."
    )
    return GarbledOutput(finding.code, message, detector.name, finding.onset)
