"""Exact loops and floods: the text ends in copies of one unit, from one character to several paragraphs."""

from bisect import bisect_left

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.asked import Asked

ANCHORS = (32, 12)  # the long one finds the true period of a paragraph; the short one sees a flood begin
RULES = frozenset("-=_*#~.+ ─━═█░▒▓·•—–")


class Loop:
    name = "loop"

    def __init__(self, context: Context) -> None:
        self._asked = Asked(context.prompt)
        self._period = 0
        self._repeated = 0  # characters since the second copy began

    def read(self, text: Text) -> Finding | None:
        self._follow(text)
        if self._repeated < self._period or not self._period:
            return None
        onset = text.end - self._repeated
        unit = text.recent[-self._period :]
        if unit.isspace():
            return None
        strength = self._repeated / self._allowance(unit, text, onset)
        if 2 * (self._repeated + self._period) >= min(text.end, 128) and onset < 64:  # an opening is cheap to retry
            strength = max(strength, 0.3)
        if strength < 0.15 or self._is_quoted(unit, text):
            return None
        copies = self._repeated // self._period + 1
        if self._period == 1:
            return Finding("repetition_loop", f"repeats one character {copies} times", onset, strength)
        return Finding("repetition_loop", f"repeats {self._period} characters {copies} times", onset, strength)

    def _follow(self, text: Text) -> None:
        recent, period = text.recent, self._period
        if period and recent.endswith(text.block, 0, -period):
            self._repeated += len(text.block)
            return
        self._period = self._repeated = 0
        for size in ANCHORS:
            if (earlier := recent.rfind(recent[-size:], 0, -1)) >= 0:
                self._period = period = len(recent) - size - earlier
                lengths = range(1, len(recent) - period + 1)
                self._repeated = bisect_left(lengths, True, key=lambda n: not recent.endswith(recent[-n:], 0, -period))
                return

    def _allowance(self, unit: str, text: Text, onset: int) -> float:
        """How many repeated characters prove a loop."""
        period = len(unit)
        if any(map(str.isalpha, unit)):
            allowance = min(64 + 8 * period, 400 + 3 * period)
        elif period == 1 and not unit.isdigit():
            allowance = 256 if unit in RULES else 64
        else:
            allowance = 1024 + 32 * period
        if text.finish and onset - period < 16:
            allowance //= 4
        return allowance + 1.5 * period * self._asked.copies(unit)

    def _is_quoted(self, unit: str, text: Text) -> bool:
        return self._asked.quotes(text.recent[-self._repeated :]) and not self._asked.consists_of(unit)


@hookimpl
def garblegate_detector() -> type[Loop]:
    return Loop
