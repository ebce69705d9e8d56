"""The judge of one text: it holds, releases or cuts, by what the detectors find.

    suspicion     the text is
    low           released
    some          held, until the suspicion passes or the hold is full
    proof         cut, unless it has grace. Then it is held, and cut if the grace or the tokens run out first

Defects and blemishes cut nothing, and are noted in `flaws`. Text in which a defect may be starting is held.

An answer that opens with `<think>` is judged as two texts: the thought as reasoning, and what follows as content.
"""

from dataclasses import replace
from typing import Literal

from garblegate.detectors.api import SUSPICIOUS, Context, both_ends
from garblegate.detectors.hooks import Plugins
from garblegate.errors import Flaw, GarbledOutput
from garblegate.judge.blocks import BLOCK, DENSE_BLOCK, blocks_of
from garblegate.judge.detection import Detection
from garblegate.judge.flaws import Flaws
from garblegate.judge.grace import ON_APPEAL, WHEN_ASKED, Grace
from garblegate.judge.thoughts import THOUGHT_END, opens_a_thought
from garblegate.judge.verdict import Findings, verdict_of, weighty
from garblegate.steps import Do, Steps

LONGEST_HOLD = 1024  # characters, so that a doubt that never settles does not silence a stream
SUSPICIOUS_AT_REST = 0.1  # text that has not started, or has been stopped, needs more trust to flow
STOPPED = ("length", "broken")
SWITCH = "switch"  # the finish of a text that gives way to another, and so may go on later


class TextJudge:
    """Call `add` with each piece of text, and run `judge` whenever it says so. Text before `safe` may be shown."""

    def __init__(
        self,
        context: Context,
        plugins: Plugins,
        on_appeal: bool = False,
        in_thought: bool = False,
        flaws: Flaws | None = None,
    ) -> None:
        """`in_thought` is for the rest of an answer that broke off inside `<think>`."""
        if (prompt := both_ends(context.prompt)) is not context.prompt:
            context = replace(context, prompt=prompt, user_turn=both_ends(context.user_turn))
        self.length = 0
        self.safe = 0
        self.has_thought = False
        self.flaws = flaws or Flaws()
        self._context = context
        self._plugins = plugins
        self._grace = Grace(context, on_appeal)
        self._grace_ends: float | None = None
        self._proven_at = 0
        self._is_flowing = False
        self._unread = ""
        self._offset = 0
        self._detections = [Detection(context, plugins)]
        self._may_open_a_thought = context.channel == "content" and not in_thought
        self._is_in_thought = False
        if in_thought:
            self._begin_thought()

    @property
    def degraded(self) -> bool:
        return self._plugins.incomplete or any(one.failed or one.has_skipped_a_job for one in self._detections)

    @property
    def failed(self) -> list[str]:
        return [name for detection in self._detections for name in detection.failed]

    @property
    def is_blank(self) -> bool:
        """A thought that has ended is no part of the answer."""
        if self._is_in_thought or (self._may_open_a_thought and opens_a_thought(self._unread)):
            _, has_ended, answer = (self._detections[-1].text.recent[-BLOCK:] + self._unread).partition(THOUGHT_END)
            return bool(has_ended) and not answer.strip()
        return not (self._detections[-1].text.recent.strip() or self._unread.strip())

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
            if self._may_open_a_thought or self._is_in_thought:
                block = yield from self._follow_thought(block)
            self._decide((yield from self._detections[-1].read(block, None)))
            block = following
        self._unread = block
        if finish:
            block = yield from self._follow_thought(block)
            self._decide((yield from self._detections[-1].read(block, finish)))
            self._unread, self.safe = "", self.length

    def leave_thought(self) -> None:
        """What follows is the answer. A model may also stop inside its thought, and then nothing follows."""
        if self._is_in_thought:
            self._is_in_thought = False
            self._begin_text(self._context)
            self.safe = self._offset

    def with_evidence(self, verdict: GarbledOutput) -> GarbledOutput:
        verdict.evidence = self._detections[-1].evidence(self._offset, self.safe)
        return verdict

    def flaw(self, weight: Literal["defect", "blemish"], code: str, reason: str, detector: str, onset: int) -> Flaw:
        """`onset` counts from the start of what the detectors are reading."""
        detection = self._detections[-1]
        evidence, channel = detection.evidence(self._offset, self.length), detection.context.channel
        return Flaw(weight, code, f"The model's output {reason}.", detector, self._offset + onset, channel, evidence)

    def _note_flaws(self, detection: Detection) -> bool:
        """Returns whether the text must wait for a defect that is not proven yet."""
        for finding, detector in detection.flaws:
            is_new = finding.strength >= 1 and not self.flaws.has(finding.code, detection.context.channel)
            if is_new and finding.weight != "garbage":
                self.flaws.note(self.flaw(finding.weight, finding.code, finding.reason, detector, finding.onset))
        return any(finding.weight == "defect" and 0 < finding.strength < 1 for finding, _ in detection.flaws)

    def _decide(self, findings: Findings) -> None:
        detection = self._detections[-1]
        end, suspicion = self._offset + detection.text.end, detection.suspicion
        if suspicion >= 1 or (self._grace_ends is not None and detection.text.finish in STOPPED and findings):
            self._allow_grace_or_cut(findings, end)
            self._note_flaws(detection)
            return
        must_wait = bool(detection.flaws) and self._note_flaws(detection)
        self._is_flowing = suspicion < (SUSPICIOUS if self._is_flowing else SUSPICIOUS_AT_REST)
        if self._is_flowing and not must_wait:
            self.safe, self._grace_ends = end, None
        elif self._grace_ends is None:
            self.safe = max(self.safe, end - LONGEST_HOLD)

    def _allow_grace_or_cut(self, findings: Findings, end: int) -> None:
        detection, counted = self._detections[-1], [finding for finding, _ in weighty(findings)]
        text = detection.text
        is_odd_only = all(finding.oddity for finding in counted)
        if self._grace_ends is None:
            self._grace_ends = end + self._grace.for_findings(counted, text)
            self._proven_at = end
        are_wanted_copies = any(self._grace.asks_for_copies_of(finding.unit) for finding in counted)
        is_stopped = text.finish in STOPPED and not are_wanted_copies
        if is_odd_only and end < self._grace_ends and not is_stopped:
            self._is_flowing = False
            self.safe = max(self.safe, end if are_wanted_copies else end - WHEN_ASKED - LONGEST_HOLD)
            return
        verdict = verdict_of(findings, detection.context.channel, self._offset)
        verdict.may_be_wanted = self._grace.may_appeal(counted) and not is_stopped and end - self._proven_at < ON_APPEAL
        verdict.is_in_content = self._context.channel == "content"
        raise self.with_evidence(verdict)

    def _follow_thought(self, block: str) -> Steps[str]:
        """Returns the part of the block that is left for the present text's detectors."""
        if self._may_open_a_thought and block.strip():
            self._may_open_a_thought = False
            if opens_a_thought(block):
                self._begin_thought()
        if not self._is_in_thought:
            return block
        before = self._detections[-1].text.recent[-len(THOUGHT_END) :]
        _, has_ended, answer = (before + block).partition(THOUGHT_END)
        if not has_ended:
            return block
        self._decide((yield from self._detections[-1].read(block[: len(block) - len(answer)], SWITCH)))
        self.leave_thought()
        return answer

    def _begin_thought(self) -> None:
        self._is_in_thought = self.has_thought = True
        self._begin_text(replace(self._context, channel="reasoning", answer_due=False, structured=False))

    def _begin_text(self, context: Context) -> None:
        self._offset += self._detections[-1].text.end
        self._detections.append(Detection(context, self._plugins))
        self._is_flowing, self._grace_ends = False, None
