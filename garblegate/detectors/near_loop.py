"""Loops that are not quite exact: passages that cycle with small changes, and lines in which only a counter changes.

A phrase is stale if the text has had it twice before. Once before is a summary, an edit or a refrain. The familiarity
detector sees the blatant near-loops within a line or two, and these rules find the ones that read well for a while.
"""

import re

import regex

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.period import Period
from garblegate.detectors.quotes import ends_in_a_quote
from garblegate.detectors.running_sum import RunningSum
from garblegate.detectors.sentences import RecurringSentence, find_equal_items

STRIDE = 256  # characters between looks
PHRASE_BYTES = 20  # three or four words, which healthy prose seldom has three times
PROBES = 12  # phrases that are looked up to judge a stretch
FEWEST_DISTINCT = 5  # characters in a phrase. Indentation and dividers have fewer
PADDING = re.compile(r"[ \t]{2,}")
LETTER = regex.compile(r"[\p{L}\p{M}]")

STALE_SHARE = 0.55  # of a stride's phrases. Above this the evidence grows, and below it fades
PROSE_LETTERS, PROSE_DIGITS = 0.6, 0.06  # of its characters. Code, tables and lists of moves fail one or both
PROSE_STRIDES = 5  # that are wholly stale, for proof
DATA_STRIDES = 128  # data is rightly monotonous: the moves of a Tower of Hanoi

# At the token limit, the sum of three shares decides: stale phrases in the last four strides, phrases in the last one
# that came before at all, and letters. Of healthy answers that are stopped at a random place, 1 in 400 reaches it.
DEAD_END = 2.1
DEAD_END_STRIDES = 4

NUMBER = re.compile(r"\d{1,9}")
COUNTED_ITEMS, COUNTED_CHARACTERS = 50, 1500  # both must be passed for proof
STOPPED_COUNTER = 0.5  # of that proof, if only the token limit ended the count
FEWEST_COUNTED = 5


class NearLoop:
    name = "near_loop"

    def __init__(self, context: Context) -> None:
        self._prompt = context.prompt
        self._staleness = RunningSum("near_loop", "keeps saying the same with small changes", "repetition")
        self._is_call = context.channel == "tool"  # an edit has the same lines in its old text and in its new
        self._looked_at = 0
        self._finding: Finding | None = None
        self._equal_items: Finding | None = None
        self._recurring_sentence = RecurringSentence(context.prompt)

    def read(self, text: Text) -> Finding | None:
        is_stopped = text.finish == "length" and text.end > STRIDE
        if is_stopped or text.end - self._looked_at >= STRIDE:
            self._looked_at = text.end
            findings = [
                self._find_staleness(text),
                _find_counter(text),
                _find_dead_end(text) if is_stopped and not self._is_call else None,
            ]
            self._finding = _strongest(findings)
        if "\n" in text.block or text.finish == "stop":
            self._equal_items = find_equal_items(text, self._prompt)
        recurring = None if self._is_call else self._recurring_sentence.read(text)
        if not (self._equal_items or recurring):
            return self._finding
        return _strongest([self._equal_items, recurring, self._finding])

    def _find_staleness(self, text: Text) -> Finding | None:
        share = _share_seen(text.recent, STRIDE, times=2)
        if share <= STALE_SHARE and not self._staleness.strength:
            return None
        if ends_in_a_quote(text, self._prompt):
            share = 0
        evidence = (share - STALE_SHARE) / (1 - STALE_SHARE)
        is_prose = _is_prose(text.recent[-2 * STRIDE :])
        strides = PROSE_STRIDES if is_prose or evidence < 0 else DATA_STRIDES
        return self._staleness.add(evidence / strides, max(text.end - STRIDE, 0))


def _strongest(findings: list[Finding | None]) -> Finding | None:
    return max(filter(None, findings), key=lambda finding: finding.strength, default=None)


def _find_dead_end(text: Text) -> Finding | None:
    """Monotony alone may be a list. Monotony that only the token limit could end is a loop."""
    recent, span = PADDING.sub(" ", text.recent), DEAD_END_STRIDES * STRIDE
    if _share_of_letters(recent[-2 * STRIDE :]) >= PROSE_LETTERS:
        recent = NUMBER.sub("0", recent)  # among words, a number that changes is only a counter
    shares = _share_seen(recent, span, times=2) + _share_seen(recent, STRIDE, times=1)
    if shares + _share_of_letters(recent[-2 * STRIDE :]) < DEAD_END:
        return None
    reason = "ran out of tokens saying the same with small changes"
    return Finding("near_loop", reason, max(text.end - span, 0), oddity="repetition")


def _find_counter(text: Text) -> Finding | None:
    recent = text.recent.rstrip("0123456789")  # the last number may be cut short
    if len(NUMBER.findall(recent, len(recent) - STRIDE)) < 2:
        return None
    masked, period = NUMBER.sub("0", recent), Period()
    period.follow(masked, "")
    if not period.length or (items := period.repeated // period.length) < FEWEST_COUNTED:
        return None
    numbers_an_item = masked[-period.length :].count("0")
    numbers = [int(number) for number in NUMBER.findall(recent)[-FEWEST_COUNTED * numbers_an_item :]]
    steps = {later - earlier for earlier, later in zip(numbers, numbers[numbers_an_item:], strict=False)}
    if len(steps - {0}) != 1:
        return None  # the numbers are data
    proof = max(COUNTED_ITEMS, COUNTED_CHARACTERS / period.length)
    if text.finish == "length":
        proof *= STOPPED_COUNTER
    onset = max(text.end - period.repeated * len(recent) // len(masked), 0)
    reason = f"repeats one line {items} times, with only a counter changing"
    return Finding("near_loop", reason, onset, items / proof, oddity="repetition")


def _share_seen(recent: str, span: int, times: int) -> float:
    """Of the phrases in the last `span` characters, the share that came at least so many times before."""
    ending = recent[-span:]
    size = max(PHRASE_BYTES * len(ending) // len(ending.encode(errors="replace")), PHRASE_BYTES // 2)
    first, last = len(recent) - len(ending), len(recent) - size
    starts = range(first, last + 1, max((last - first) // (PROBES * span // STRIDE), 1))
    phrases = [(recent[start : start + size], start) for start in starts]
    seen = sum(
        recent.count(phrase, 0, start) >= times and len(set(phrase)) >= FEWEST_DISTINCT for phrase, start in phrases
    )
    return seen / max(len(phrases), 1)


def _is_prose(passage: str) -> bool:
    return _share_of_letters(passage) >= PROSE_LETTERS and sum(map(str.isdigit, passage)) < PROSE_DIGITS * len(passage)


def _share_of_letters(passage: str) -> float:
    passage = PADDING.sub(" ", passage)
    return len(LETTER.findall(passage)) / len(passage)


@hookimpl
def garblegate_detector() -> type[NearLoop]:
    return NearLoop
