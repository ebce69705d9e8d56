"""Text that a small language model cannot predict any better with its context than without."""

import math
from dataclasses import dataclass
from functools import partial

from garblegate.detectors import Context, Finding, Job, Text, hookimpl
from garblegate.detectors.api import HOLD, SUSPICIOUS, Scorer
from garblegate.detectors.hooks import DetectorFactory
from garblegate.detectors.learned import Floats
from garblegate.detectors.learned.perplexity import PerplexityNetwork
from garblegate.detectors.names import ends_near_a_name
from garblegate.detectors.quotes import ends_in_a_quote

WEIGHT = 0.5  # of the model's opinion, on the scale of the other detectors
AGREEMENT = 0.25  # more, of the product of the two: they err on different texts
SHORT_OF_PROOF = 0.9
MOST_ALONE = 0.75  # a language that the model does not know looks like garbage to it, but to no other detector
# A reading costs as much as judging 10,000 characters, and cannot cut a text that nothing else suspects. So it starts
# where some detector has more than a mere hold. Garbage that needs it nearly always has, and 1 healthy block in 200.
WORTH_A_LOOK_AT_OPENING = 0.25  # where it decides whether anything is shown
STILL_IN_DOUBT = 0.3  # of the model's opinion, at which it reads on in text that is no longer held
LOOK_BACK = 40  # characters of context for a passage that starts in mid-text
PASSAGE_BYTES = 256  # more context helps no further, and costs more for each token
OPENING_FIRST = 0.3  # of priority: most garbage starts at once, and while nothing is shown a retry is still unseen
MOST_PUT_OFF = 24  # blocks: fewer than the judge holds, so none is shown unread
MOST_PASSAGES_PUT_OFF = 3  # which have room for that many blocks
LOOP_END = 32  # characters
# Odd but healthy text can be suspect from end to end. The model reads this much of it, and then a quarter.
FREE_CHARACTERS, SHARE_READ = 512, 0.25


@dataclass
class _Passage:
    text: str = ""
    heard: int = 0
    """How many of its tokens' scores the network has had."""


class Perplexity:
    name = "perplexity"

    def __init__(self, reference: Scorer, context: Context) -> None:
        self._reference = reference
        self._prompt = context.prompt
        self._network = PerplexityNetwork()
        self._passages: list[_Passage] = []
        """The last one grows. Any before it have filled up while the model was busy."""
        self._onset = 0
        self._read = 0
        self._put_off: list[float] = []
        """The suspicion at each block that the model was too busy for."""

    def read(self, text: Text) -> Job | None:
        if not (self._put_off or (self._is_worth_reading(text) and self._may_read(text))):
            if self._passages:
                self._passages, self._network = [], PerplexityNetwork()
            return None
        self._extend(text)
        score = partial(self._score, [passage.text for passage in self._passages], bool(text.finish))
        # While the text is held anyway, a busy model is not waited for: the fast detectors may prove the case alone.
        is_last_chance = bool(text.finish) or text.suspicion < SUSPICIOUS or len(self._put_off) >= MOST_PUT_OFF
        return Job(score, partial(self._judge, text, is_last_chance), is_last_chance, self._priority(text))

    def _priority(self, text: Text) -> float:
        doubt = sum(self._put_off) + text.suspicion + max(self._network.strength, 0)
        return doubt if self._onset else doubt + OPENING_FIRST

    def _is_worth_reading(self, text: Text) -> bool:
        if self._passages:
            return text.suspicion >= SUSPICIOUS or self._network.strength >= STILL_IN_DOUBT
        is_suspect = text.strongest > HOLD or (not text.start and text.suspicion >= WORTH_A_LOOK_AT_OPENING)
        return is_suspect and not self._is_plausible(text)

    def _may_read(self, text: Text) -> bool:
        if self._read > FREE_CHARACTERS + SHARE_READ * text.end or not text.end:
            return False
        return not ends_in_a_quote(text, self._prompt)

    def _extend(self, text: Text) -> None:
        fresh = text.block
        if not self._passages:
            self._onset, self._passages = text.start, [_Passage()]
            fresh = _with_context(text, LOOK_BACK)
        elif len(self._passages[-1].text.encode(errors="replace")) > PASSAGE_BYTES:
            unread = self._passages[-MOST_PASSAGES_PUT_OFF:] if self._put_off else []
            self._passages = [*unread, _Passage()]  # the model starts anew; the evidence carries on
            fresh = _with_context(text, LOOK_BACK // 4)
        self._passages[-1].text += fresh
        self._read += len(fresh)

    def _score(self, passages: list[str], has_ended: bool) -> list[Floats] | None:
        scores = []
        for number, passage in enumerate(passages, 1):
            plain = passage.replace("<|", "< |")  # or it would become a control token, which the model does not know
            rows = self._reference.score(plain, has_ended and number == len(passages))
            if rows is None:
                return None
            scores.append(rows)
        return scores

    def _hear(self, scores: list[Floats]) -> float:
        """The highest opinion at the end of a passage."""
        opinions = []
        for passage, rows in zip(self._passages, scores, strict=True):
            self._network.hear(rows, passage.heard)
            passage.heard = len(rows)
            opinions.append(self._network.strength)
        return max(opinions)

    def _is_plausible(self, text: Text) -> bool:
        is_looping = text.recent[-LOOP_END:] in text.recent[-2 * LOOP_END : -1]  # that is for the loop detector
        return is_looping or ends_near_a_name(text)

    def _judge(self, text: Text, is_last_chance: bool, scores: list[Floats] | None) -> Finding | None:
        opinion = max(self._hear(scores) if scores else self._network.strength, 0)
        suspicion = max([text.suspicion, *self._put_off])
        if scores is None and not is_last_chance:
            self._put_off.append(text.suspicion)
        else:
            self._put_off, self._passages = [], self._passages[-1:]
        together = suspicion + min(WEIGHT * opinion, MOST_ALONE) + AGREEMENT * opinion * suspicion
        opening = not (text.start or text.finish)  # it is held, so waiting for a second block costs little
        if together > SHORT_OF_PROOF and (opening or self._is_plausible(text)):
            together = max(suspicion, SHORT_OF_PROOF)
        # This is a second opinion on other grounds, so it is given the strength that adds to the first in full.
        strength = math.sqrt(together**2 - text.suspicion**2)
        return Finding("gibberish", "makes no sense to the reference model", self._onset, strength, oddity="nonsense")


def _with_context(text: Text, most: int) -> str:
    """The block, and as many whole words before it as fit."""
    if text.start <= most:
        return text.recent
    start = len(text.recent) - len(text.block) - most
    space = text.recent.find(" ", start, start + most)
    return text.recent[space if space >= 0 else start + most // 2 :]


@hookimpl(trylast=True)  # it looks where the others are suspicious
def garblegate_detector(reference: Scorer | None) -> DetectorFactory | None:
    return partial(Perplexity, reference) if reference else None
