"""Text that a small language model cannot predict any better with its context than without."""

import math
from functools import partial

from garblegate.detectors import Context, Finding, Job, Text, hookimpl
from garblegate.detectors.api import Scorer
from garblegate.detectors.asked import Asked
from garblegate.detectors.hooks import DetectorFactory
from garblegate.detectors.learned import Floats
from garblegate.detectors.learned.perplexity import PerplexityNetwork
from garblegate.detectors.names import ends_near_a_name

WEIGHT, AGREEMENT = 0.5, 0.25
MOST_ALONE = 0.75  # a language that the model does not know looks like garbage to it, but to no other detector
WORTH_A_LOOK = 0.15
LOOK_BACK = 40
PASSAGE_BYTES = 256
SAMPLE_EVERY, SAMPLE = 2048, 64
# Odd but healthy text can be suspect from end to end. The model reads this much of it, and then a quarter.
FREE_CHARACTERS = 512


class Perplexity:
    name = "perplexity"

    def __init__(self, reference: Scorer, context: Context) -> None:
        self._reference = reference
        self._asked = Asked.of(context.prompt)
        self._network = PerplexityNetwork()
        self._passage = ""
        self._onset = 0
        self._read = 0

    def read(self, text: Text) -> Job | None:
        suspect = max(text.suspicion, WEIGHT * self._network.strength) >= WORTH_A_LOOK
        due = not text.start or text.start % SAMPLE_EVERY >= SAMPLE_EVERY - SAMPLE
        if not (suspect or due) or not self._may_read(text):
            if self._passage:
                self._passage, self._network = "", PerplexityNetwork()
            return None
        self._extend(text)
        # Text that looks like a control token would become one, and the model knows only ordinary text.
        score = partial(self._reference.score, self._passage.replace("<|", "< |"), bool(text.finish))
        return Job(score, partial(self._judge, text), urgent=suspect)

    def _may_read(self, text: Text) -> bool:
        if self._read > FREE_CHARACTERS + text.end / 4 or not text.end:
            return False
        return not self._asked.excuses_gibberish(text)

    def _extend(self, text: Text) -> None:
        fresh = text.block
        if not self._passage:
            self._onset = text.start
            fresh = _with_context(text, LOOK_BACK)
        elif len(self._passage.encode(errors="replace")) > PASSAGE_BYTES:
            self._passage, self._network.heard = "", 0  # the model starts anew; the evidence carries on
            fresh = _with_context(text, LOOK_BACK // 4)
        self._passage += fresh
        self._read += len(fresh)

    def _is_plausible(self, text: Text) -> bool:
        in_a_divider = len(set(text.recent[-16:])) == 1  # the loop detector knows how long those may be
        return in_a_divider or ends_near_a_name(text) or self._asked.has_benefit_of_doubt(text, self._onset)

    def _judge(self, text: Text, rows: Floats | None) -> Finding | None:
        if rows is not None:
            self._network.hear(rows)
        opinion, suspicion = max(self._network.strength, 0), text.suspicion
        together = suspicion + min(WEIGHT * opinion, MOST_ALONE) + AGREEMENT * opinion * suspicion
        opening = not (text.start or text.finish)  # it is held, so waiting for a second block costs little
        if together > 0.9 and (opening or self._is_plausible(text)):
            together = max(suspicion, 0.9)
        # This is a second opinion on other grounds, so it is given the strength that adds to the first in full.
        strength = math.sqrt(together**2 - suspicion**2)
        return Finding("gibberish", "makes no sense to the reference model", self._onset, strength)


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
