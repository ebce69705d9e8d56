"""How much longer a text may run after it has been proven odd, in case it was meant to be.

The prompt can buy time, and never a pass. A text on grace is held, and is served only if the oddity ends by itself.
Wanted repetition does, and a runaway does not. Only the user's last turn is read, since an agent's system prompt holds
every word.
"""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from garblegate.detectors.api import Context, Finding, Text

if TYPE_CHECKING:
    from garblegate.detectors.learned.requests import Asks

# Grace is counted in characters from the proof. These cover 19 in 20 of the odd answers that were written for tuning.
WHEN_ASKED = 4096
ON_APPEAL = 1536
WHEN_MADE_OF_THE_PROMPT = 256
AFTER_SOUND_TEXT, SOUND_TEXT = 160, 256  # for one strange line in a long answer
GUESSES = ("gibberish", "near_loop")  # the codes that rest on statistics, where others rest on a count

LIKELY = 0.35  # a probability from the classifier that is enough by itself
POSSIBLE = 0.1  # and one that is enough beside a number, or beside the repeated text itself

ITEM_SEPARATORS = ("\n", ",", ";", "，", "、", "،")
FEWEST_ITEMS = 8  # an everyday paragraph has fewer commas
LONGEST_ITEM = 96  # characters: a label, a record or a line of a log, and not a paragraph
CHARACTERS_AN_ITEM = 150  # where the answer's items are not exact copies
MISCOUNT = 1.25  # models overshoot a count
UNCOUNTED_COPIES = 200  # "a hundred times", spelled out in whatever language
COUNT = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+|(?<![\d.])\d{1,5}(?!\d)")
# Unless the turn looks like a request for repetition, a smaller number needs no grace, and a larger one is a year.
SMALLEST_PLAIN_COUNT, LARGEST_PLAIN_COUNT = 50, 1000

WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\d]+|\d+")  # where there are no spaces, each character
SEPARATORS = " ,.\n"
LONG_WORD = re.compile(r"[^\W\d_]{4,}")
RECENT_WORDS = 96  # characters
FEWEST_PROMPT_WORDS, PROMPT_WORD_SHARE = 2, 0.5


def _items_in(prompt: str) -> int:
    return max(len(COUNT.findall(prompt)), *(prompt.count(mark) + 1 for mark in ITEM_SEPARATORS))


def _is_a_guess(finding: Finding) -> bool:
    return finding.code in GUESSES and not finding.unit


class Grace:
    """It reads the user's turn only once a text has been proven odd, so healthy text pays nothing."""

    def __init__(self, context: Context, on_appeal: bool) -> None:
        self._prompt = context.prompt
        self._turn = context.user_turn
        self._on_appeal = on_appeal

    def for_findings(self, findings: list[Finding], text: Text) -> float:
        """Where one knows the unit that is repeated, it speaks for the others."""
        telling = [finding for finding in findings if finding.unit] or findings
        on_appeal = ON_APPEAL if self._on_appeal and self.may_appeal(findings) else 0
        is_one_strange_line = all(_is_a_guess(finding) and finding.onset >= SOUND_TEXT for finding in findings)
        after_sound_text = AFTER_SOUND_TEXT if is_one_strange_line else 0
        return max(on_appeal, after_sound_text, *(self._for_finding(finding, text) for finding in telling))

    def may_appeal(self, findings: list[Finding]) -> bool:
        """Whether a sound model could have been right to write this."""
        return all(finding.oddity and self._could_be_wanted(finding) for finding in findings)

    def asks_for_copies_of(self, unit: str) -> bool:
        """Only then may a loop run to the token limit."""
        return bool(unit) and self._asks.copies >= LIKELY and self._names(unit)

    def _could_be_wanted(self, finding: Finding) -> bool:
        """A paragraph is not said over and over unasked. A listed sentence may be the verdict on each of many items."""
        if len(finding.unit) > LONGEST_ITEM:
            return False
        is_listed_sentence = finding.code == "near_loop" and bool(finding.unit)
        if not is_listed_sentence:
            return True
        return _items_in(self._prompt) >= FEWEST_ITEMS or self._asks.copies + self._asks.monotony >= POSSIBLE

    def _for_finding(self, finding: Finding, text: Text) -> float:
        chance, graces = self._chance_of(finding), [0.0]
        if chance >= LIKELY or (chance >= POSSIBLE and finding.unit and self._names(finding.unit)):
            graces.append(WHEN_ASKED)
        if finding.oddity == "repetition":
            room = max(self._room_for_items(finding), self._room_for_a_count(finding, chance))
            graces.append(MISCOUNT * room - (text.end - finding.onset))
        if finding.oddity != "transcript" and not finding.unit and self._is_made_of_the_turn(text):
            graces.append(WHEN_MADE_OF_THE_PROMPT)
        return max(graces)

    def _chance_of(self, finding: Finding) -> float:
        """Requests for one kind of oddity often get another too: a cipher repeats, and a grid is no language."""
        asks = self._asks
        if finding.oddity == "repetition":
            return asks.monotony + asks.nonsense + (0 if self._is_other_text(finding.unit) else asks.copies)
        if finding.oddity == "nonsense":
            return asks.nonsense + (asks.monotony + asks.copies) / 2
        return asks.transcript + asks.nonsense / 2

    def _room_for_items(self, finding: Finding) -> float:
        """An answer may have an item for each in the turn."""
        items = _items_in(self._turn)
        if items < FEWEST_ITEMS or len(finding.unit) > LONGEST_ITEM:
            return 0
        return items * (len(finding.unit) or LONGEST_ITEM / 2)

    def _room_for_a_count(self, finding: Finding, chance: float) -> float:
        """Or as many as the turn says."""
        numbers = [int(number.replace(",", "")) for number in COUNT.findall(self._turn)]
        counts = [number for number in numbers if number <= LARGEST_PLAIN_COUNT or chance >= LIKELY]
        if chance < POSSIBLE:
            counts = [
                count for count in counts if count >= SMALLEST_PLAIN_COUNT and not self._is_other_text(finding.unit)
            ]
        if not numbers and self.asks_for_copies_of(finding.unit):
            counts = [UNCOUNTED_COPIES]
        return max(counts, default=0) * (len(finding.unit) or CHARACTERS_AN_ITEM)

    def _is_other_text(self, unit: str) -> bool:
        """A turn that wants copies of a text spells it out. It may only describe a picture, or a number's digits."""
        return unit.isascii() and bool(unit.strip("0123456789" + SEPARATORS)) and not self._names(unit)

    def _is_made_of_the_turn(self, text: Text) -> bool:
        """As a sorted list or an extracted fact is."""
        words = LONG_WORD.findall(text.recent[-RECENT_WORDS:].casefold())
        known = [word for word in words if word in self._folded_turn]
        return len(set(known)) >= FEWEST_PROMPT_WORDS and len(known) >= PROMPT_WORD_SHARE * len(words)

    def _names(self, unit: str) -> bool:
        """A unit can start anywhere in the loop, so only the words that are whole in two copies count."""
        doubled = (2 * unit).casefold()
        if not any(map(str.isalnum, unit)):
            return set(unit.strip()) - {" "} <= set(self._turn)
        if whole_words := WORD.findall(doubled)[1:-1]:
            return self._words.issuperset(whole_words)
        return any(len(word) >= len(unit.strip(SEPARATORS)) and word in doubled for word in self._words)

    @cached_property
    def _words(self) -> set[str]:
        return set(WORD.findall(self._folded_turn))

    @cached_property
    def _folded_turn(self) -> str:
        return self._turn.casefold()

    @cached_property
    def _asks(self) -> "Asks":
        from garblegate.detectors.learned.requests import classify  # numpy is slow to import

        return classify(self._turn)
