"""Exact loops and floods: the text ends in copies of one unit, from one character to several paragraphs."""

import re

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.asked import Asked
from garblegate.detectors.period import Period

RULES = frozenset("-=_*#~.+/%^─━═▀▄█░▒▓▬·•—–…⠀")  # what dividers, dot leaders and bars are drawn with
CELL = re.compile(r"""(?i)\b(?:null|none|nil|nan|true|false|n/a|0x\w\w|0\.0f)\b|</?\w+/?>|&\w+;|["']\w?["']|\\\w+""")
OLLAMA_GIVES_UP = 28  # it ends a stream without a word after about 31 equal tokens
SHORT_ANSWER = 256
NAN_MARKS = ".!?@"  # what NaN logits give: one token of the vocabulary, for ever
ONLY_A_MARK = re.compile(rf"([{NAN_MARKS}])\1{{3,}}")
STUTTER = re.compile(
    r"(?P<phrase>(?P<start>[^\W\d]{3,}(?: [^\W\d]+)*)(?: (?!(?P=start))[^\W\d]+)+[.,;] )(?P=phrase)+(?P=start)\.?"
)


class Loop:
    name = "loop"

    def __init__(self, context: Context) -> None:
        self._asked = Asked.of(context.prompt)
        self._period = Period()

    def read(self, text: Text) -> Finding | None:
        if text.finish == "stop" and text.end < SHORT_ANSWER and (stutter := self._find_stutter(text.recent)):
            return stutter
        if text.finish == "length" and text.end < SHORT_ANSWER and ONLY_A_MARK.fullmatch(text.recent):
            return Finding("repetition_loop", f"repeats one character {text.end} times", onset=1, exact=True)
        if not self._period.follow(text.recent, text.block):
            return None
        period, repeated = self._period.length, self._period.repeated
        unit, onset = text.recent[-period:], text.end - repeated
        if unit.isspace():
            return None  # indentation, until the charset detector finds it a flood
        opening = onset - period < (4 if unit == "." else 16)  # after a word, dots may lead to a page number
        allowance = _allowance(unit, opening, text.finish)
        worth_holding = opening or (period == 1 and repeated >= 16)  # a divider soon ends, and a flood does not
        if repeated < 0.15 * allowance and not worth_holding:
            return None
        if self._asked.quotes(text.recent[-repeated:]):
            return None
        if self._asked.refrains and period > 8:
            allowance *= 2
        if asked := self._asked.copies(unit):
            strength = (repeated - 1.25 * asked * period) / allowance
        else:
            strength = max(repeated / allowance, 0.3 * worth_holding)
        if strength > 0.3 and (period > 1 or unit.isalnum()) and self._asked.has_benefit_of_doubt(text, onset):
            strength = 0.3
        what = "one character" if period == 1 else f"{period} characters"
        return Finding("repetition_loop", f"repeats {what} {repeated // period + 1} times", onset, strength, exact=True)

    def _find_stutter(self, answer: str) -> Finding | None:
        """Emphasis repeats a whole phrase. An answer that repeats one and breaks off inside it has lost its way."""
        if (match := STUTTER.fullmatch(answer.strip())) and not self._asked.copies(match["phrase"]):
            return Finding(
                "repetition_loop", "repeats one phrase and breaks off", answer.index(match[0]) + match.end("phrase")
            )
        return None


def _from_a_word_start(unit: str) -> str:
    """The same loop, cut where it splits no word."""
    start = next((place for place, character in enumerate(unit) if character in ", \n"), 0)
    return unit[start:] + unit[:start]


def _allowance(unit: str, opening: bool, finish: str | None) -> float:
    """How many repeated characters prove a loop that nobody asked for."""
    period = len(unit)
    if period == 1 and not unit.isalnum():
        return _allowance_for_mark(unit, opening, finish)
    if wordy := any(map(str.isalpha, CELL.sub("", _from_a_word_start(unit)))):
        density = len(unit.encode(errors="replace")) / period
        allowance = min(64 / density + 7 * period, 136 / density + 2 * period)
    elif period == 1:
        allowance = 256
    else:
        # A matrix of zeros is a fair answer, up to some sixty rows. So is a tall drawing.
        rows = 64 if "\n" in unit or "]" in unit else 16
        allowance = 640 + rows * period if any(map(str.isalnum, unit)) else 208 + 24 * period
    if finish == "broken" and period <= 8:
        return min(allowance, OLLAMA_GIVES_UP * period)
    if opening and period == 1 and wordy and finish in ("stop", "length"):  # the whole answer is one letter
        return 28 if finish == "stop" else 10
    if finish == "length" and period <= 8:
        return allowance / (2 if wordy else 4)  # it ended only because it was stopped
    return allowance


def _allowance_for_mark(mark: str, opening: bool, finish: str | None) -> float:
    if finish == "broken":
        return OLLAMA_GIVES_UP
    if finish == "length":
        return 64 if mark in RULES and mark != "." else 16
    if opening and (mark in NAN_MARKS or (finish == "stop" and mark not in RULES)):
        return 24
    if mark in RULES:
        return 128 if opening and finish == "stop" else 320
    return 64 if finish == "stop" else 96


@hookimpl
def garblegate_detector() -> type[Loop]:
    return Loop
