"""Exact loops and floods: the text ends in copies of one unit, from one character to several paragraphs.

How many copies prove a loop depends on what the unit is, and above all on how the text ends. Repetition that was wanted
ends by itself, so a text that only the token limit could stop needs far less proof. Lengths are in characters past the
first copy. They were set so that public answers and OCR output pass, and each is just above the longest seen there.
"""

import re

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.api import HOLD
from garblegate.detectors.period import Period
from garblegate.detectors.quotes import is_quoted

RULE_MARKS = frozenset("-=_*#~.+/%^─━═▀▄█░▒▓▬·•—–…⠀")  # what dividers, dot leaders and bars are drawn with
NAN_MARKS = frozenset(".!?@")  # what NaN logits give: one of a vocabulary's first tokens, for ever
# These have letters, but fill tables as numbers do.
CELL = re.compile(r"""(?i)\b(?:null|none|nil|nan|true|false|n/a|0x\w\w|0\.0f)\b|</?\w+/?>|&\w+;|["']\w?["']|\\\w+""")
TAG = re.compile(r"</?(\w+)/?>")

OPENING = 16  # a loop that starts within so many characters has no sound text before it
DOTS_OPENING = 4  # after a word, dots may lead to a page number
LONGEST_TOKEN = 8  # a unit up to this long can be one token that is stuck
LONG_UNIT = 100  # a passage so long is seldom said twice running

# While the text goes on, or has ended by itself.
WORD_BYTES, WORD_COPIES = 64, 7  # "no, no, no"
PASSAGE_BYTES, PASSAGE_COPIES = 136, 2  # a refrain, or an edit that repeats the old text
AFTER_SOUND_TEXT = 256  # more, for a phrase. A model that has just written well is less likely to be broken
DIGIT_RUN = 256  # a googol has a hundred zeros
DATA, DATA_CELLS, DATA_ROWS = 640, 16, 64  # a matrix of zeros
DRAWING, DRAWING_COPIES = 208, 24
RULE_RUN = 1536  # tables are padded to their widest cell
RULE_AT_OPENING = 320
MARK_RUN = 96  # "!!!!", or the brackets of deep nesting
MARK_RUN_AT_END = 64
NAN_AT_OPENING = 24
LONE_LETTER = 28  # an answer of nothing else. A scream is shorter

# When the text was stopped.
STOPPED_WORD_BYTES, STOPPED_WORD_COPIES = 32, 3
STOPPED_DATA, STOPPED_DATA_COPIES = 128, 6
STOPPED_RULE_RUN, STOPPED_MARK_RUN = 96, 16
STOPPED_LONE_LETTER, STOPPED_LONE_NAN = 10, 3
OLLAMA_GIVES_UP = 28  # copies. It ends a stream without a word after about 31 equal tokens

# Holding costs only time, so it starts long before proof.
HOLD_RUN = 16  # of one character. A divider soon ends, and a flood does not
HOLD_COPY = 64  # of any other unit, even before the second copy is whole
FARTHEST_HELD_COPY = 1024  # a copy from further back is a summary or an edit, more often than a loop
WORTH_NOTING = 0.15


class Loop:
    name = "loop"

    def __init__(self, context: Context) -> None:
        self._prompt = context.prompt
        self._period = Period()

    def read(self, text: Text) -> Finding | None:
        if text.finish == "length" and text.end > STOPPED_LONE_NAN and _is_one_nan_mark(text.recent):
            return _finding(text.recent[-1], text.end - 1, text, strength=1)
        self._period.follow(text.recent, text.block)
        period, repeated = self._period.length, self._period.repeated
        is_whole = 0 < period <= repeated
        is_copying = repeated >= HOLD_COPY and period <= FARTHEST_HELD_COPY
        if not (is_whole or is_copying):
            return None
        unit = text.recent[-period:]
        if unit.isspace():
            return None  # indentation, until the charset detector finds it a flood
        is_opening = text.end - repeated - period < (DOTS_OPENING if unit == "." else OPENING)
        is_stopped = text.finish in ("length", "broken")
        proof = (
            _proof_when_stopped(unit, is_opening, text.finish) if is_stopped else _proof(unit, is_opening, text.finish)
        )
        strength = repeated / proof if is_whole else 0
        if is_opening or (is_copying and _is_wordy(unit)) or (period == 1 and repeated >= HOLD_RUN):
            strength = max(strength, HOLD)
        if strength < WORTH_NOTING:
            return None
        if not (is_stopped and strength >= 1) and is_quoted(text.recent[-repeated:], self._prompt):
            return None
        return _finding(unit, repeated, text, strength)


def _finding(unit: str, repeated: int, text: Text, strength: float) -> Finding:
    what = "one character" if len(unit) == 1 else f"{len(unit)} characters"
    reason = f"repeats {what} {max(repeated // len(unit), 1) + 1} times"
    whole_unit = unit if repeated >= len(unit) else ""
    onset = text.end - repeated
    return Finding("repetition_loop", reason, onset, strength, exact=True, oddity="repetition", unit=whole_unit)


def _proof(unit: str, is_opening: bool, finish: str | None) -> float:
    """How many repeated characters prove a loop that nobody asked for."""
    period = len(unit)
    if period == 1 and not unit.isalnum():
        return _proof_for_mark(unit, is_opening, finish)
    if period == 1 and unit.isalpha() and is_opening and finish == "stop":
        return LONE_LETTER
    if _is_wordy(unit):
        as_word = _characters(WORD_BYTES, unit) + WORD_COPIES * period
        as_passage = _characters(PASSAGE_BYTES, unit) + PASSAGE_COPIES * period
        has_earned_more = LONGEST_TOKEN < period < LONG_UNIT and not is_opening
        return min(as_word, as_passage) + (AFTER_SOUND_TEXT if has_earned_more else 0)
    if period == 1:
        return DIGIT_RUN
    if not any(map(str.isalnum, unit)):
        return DRAWING + DRAWING_COPIES * period
    is_row = "\n" in unit or "]" in unit or len(set(TAG.findall(2 * unit))) > 1
    return DATA + (DATA_ROWS if is_row else DATA_CELLS) * period


def _proof_for_mark(mark: str, is_opening: bool, finish: str | None) -> float:
    if is_opening and (mark in NAN_MARKS or (finish == "stop" and mark not in RULE_MARKS)):
        return NAN_AT_OPENING
    if mark not in RULE_MARKS:
        return MARK_RUN_AT_END if finish == "stop" else MARK_RUN
    return RULE_AT_OPENING if is_opening or mark == "." else RULE_RUN


def _proof_when_stopped(unit: str, is_opening: bool, finish: str | None) -> float:
    period = len(unit)
    if finish == "broken":  # it may be the network's doing, so only Ollama's sign counts for more
        usual = _proof(unit, is_opening, None)
        return min(usual, OLLAMA_GIVES_UP * period) if period <= LONGEST_TOKEN else usual
    if period == 1 and not unit.isalnum():
        return STOPPED_RULE_RUN if unit in RULE_MARKS - NAN_MARKS and not is_opening else STOPPED_MARK_RUN
    if period == 1 and is_opening:
        return STOPPED_LONE_LETTER
    if not _is_wordy(unit):
        return max(STOPPED_DATA / 2 if period == 1 else STOPPED_DATA, STOPPED_DATA_COPIES * period)
    as_word = _characters(STOPPED_WORD_BYTES, unit) + STOPPED_WORD_COPIES * period
    return min(as_word, max(_characters(LONG_UNIT, unit), period))


def _is_one_nan_mark(text: str) -> bool:
    return text[0] in NAN_MARKS and not text.strip(text[0])


def _is_wordy(unit: str) -> bool:
    # A unit can start anywhere in the loop, so it is first turned to start where it splits no word.
    start = next((place for place, character in enumerate(unit) if character in ", \n<"), 0)
    return any(map(str.isalpha, CELL.sub("", unit[start:] + unit[:start])))


def _characters(size_in_bytes: int, unit: str) -> float:
    """A script that takes more bytes a character also says more with each."""
    return size_in_bytes * len(unit) / len(unit.encode(errors="replace"))


@hookimpl
def garblegate_detector() -> type[Loop]:
    return Loop
