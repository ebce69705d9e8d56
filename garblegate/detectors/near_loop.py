"""Long loops that are not quite exact: only a counter changes, or so little that nothing new is said.

The familiarity detector sees the blatant ones within a line or two. These rules bound the ones that look like data.
"""

import math
import re
import zlib

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.asked import Asked
from garblegate.detectors.period import Period
from garblegate.detectors.running_sum import RunningSum

STRIDE = 512
NUMBER = re.compile(r"\d{1,9}")
COUNTED_ITEMS = 50
COUNTED_CHARACTERS = 1500
# New text compresses against the old to this share of its size, or less, for this many strides. Healthy prose reached
# 4 strides once in 14,000 answers. Data is rightly monotonous (the moves of a Tower of Hanoi), and gets far longer.
STALE_PROSE, STALE_DATA = (0.1, 4.5), (0.05, 64)
DEAD_END = 0.15  # one healthy answer in 1,500 has a stretch that compresses to less, and few of those end in it
SENTENCE_END = re.compile(r"[.!?]\s|[。！？]")
REPEATED_SENTENCES = 18  # in two strides
ITEM = 150  # characters allowed for each of the things that a prompt counts


class NearLoop:
    name = "near_loop"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._asked = Asked.of(context.prompt)
        self._stale = RunningSum("near_loop", "keeps saying the same with small changes")
        self._checked = 0
        self._finding: Finding | None = None

    def read(self, text: Text) -> Finding | None:
        if text.end - self._checked >= STRIDE or (text.finish == "length" and text.end > STRIDE):
            self._checked = text.end
            rules = (self._find_counter, self._find_staleness, self._find_circling, self._find_dead_end)
            findings = filter(None, (rule(text) for rule in rules))
            self._finding = max(findings, key=lambda finding: finding.strength, default=None)
        return self._finding

    def _find_counter(self, text: Text) -> Finding | None:
        recent = text.recent[: text.recent.rfind(" ")] if text.recent[-1].isdigit() else text.recent
        if not NUMBER.search(recent, len(recent) - STRIDE // 2):
            return None
        masked, period = NUMBER.sub("0", recent), Period()
        if not period.follow(masked, ""):
            return None
        unit, items = masked[-period.length :], period.repeated // period.length
        numbers, stride = [int(number) for number in NUMBER.findall(recent[-4 * STRIDE :])], unit.count("0")
        steps = {
            later - earlier for earlier, later in zip(numbers[-5 * stride :], numbers[-4 * stride :], strict=False)
        }
        if not stride or items < 5 or len(steps - {0}) != 1:
            return None  # the numbers are data
        allowed = max(COUNTED_ITEMS, COUNTED_CHARACTERS // period.length, 1.5 * self._asked.largest_count)
        onset = text.end - period.repeated * len(recent) // len(masked)
        return Finding(
            "near_loop", f"repeats one line {items} times, with only a counter changing", onset, items / allowed
        )

    def _find_staleness(self, text: Text) -> Finding | None:
        stride = text.recent[-STRIDE:]
        earlier, fresh = text.recent[:-STRIDE].encode(errors="replace"), stride.encode(errors="replace")
        compressor = zlib.compressobj(wbits=-14, memLevel=4, zdict=earlier)
        ratio = len(compressor.compress(fresh) + compressor.flush()) / math.sqrt(len(fresh) * STRIDE)
        if ratio >= STALE_PROSE[0] and not self._stale.strength:
            return None
        prose = sum(map(str.isalpha, stride)) > 0.4 * STRIDE and sum(map(str.isdigit, stride)) < STRIDE / 20
        limit, strides = STALE_PROSE if prose else STALE_DATA
        evidence = -1 if self._is_wanted(text) else min(1, 2 * (1 - ratio / limit))
        return self._stale.add(evidence / strides, text)

    def _find_circling(self, text: Text) -> Finding | None:
        """The same few sentences, in any order."""
        sentences = [part.strip() for part in SENTENCE_END.split(text.recent[-2 * STRIDE :])[1:-1]]
        sentences = [sentence for sentence in sentences if len(sentence) >= 8]
        repeats = len(sentences) - len(set(sentences))
        if repeats < 0.6 * len(sentences) or not repeats or self._asked.refrains or self._is_requested(text):
            return None
        onset = max(0, text.end - 2 * STRIDE)
        return Finding("near_loop", "circles around the same few sentences", onset, repeats / REPEATED_SENTENCES)

    def _find_dead_end(self, text: Text) -> Finding | None:
        """Monotony alone may be a list. Monotony that only the token limit could end is a loop."""
        ending = text.recent[-2 * STRIDE :]
        if text.finish != "length" or len(zlib.compress(ending.encode(errors="replace"))) > DEAD_END * 2 * STRIDE:
            return None
        wordy = sum(map(str.isalpha, ending)) > 0.2 * len(ending) > sum(map(str.isdigit, ending))
        if len(ending) < 2 * STRIDE or not wordy:
            return None
        if self._context.structured or self._is_wanted(text) or self._asked.refrains:
            return None
        return Finding("near_loop", "ran out of tokens saying the same with small changes", text.end - len(ending))

    def _is_requested(self, text: Text) -> bool:
        return self._asked.quotes(text.recent[-32:]) or self._asked.copies(text.recent[-32:]) > 0

    def _is_wanted(self, text: Text) -> bool:
        count = self._asked.largest_count
        return (count <= 1000 and text.end < ITEM * count) or self._is_requested(text)


@hookimpl
def garblegate_detector() -> type[NearLoop]:
    return NearLoop
