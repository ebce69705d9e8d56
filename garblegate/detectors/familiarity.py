"""Text that is unlike any healthy text: salad of tokens or of words, or a few words over and over."""

from collections import deque

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.api import HOLD
from garblegate.detectors.learned.familiarity import FamiliarityNetworks
from garblegate.detectors.names import ends_near_a_name
from garblegate.detectors.quotes import ends_in_a_quote

DOUBT = 0.2  # below this, a block counts as sound, and garbage can only start after it
NEAR_A_NAME = 0.35  # of the strength above `HOLD`
# A long answer has many chances to look wrong and a short one has few, so at one false-cut rate it needs less proof.
SHORT_ANSWER, SHORT_ANSWER_WEIGHT = 96, 1.3
# One strange block, however strange, is not proof. The last may be cut off anywhere, and so counts for still less.
STEEPEST_RISE, STEEPEST_LAST_RISE = 0.55, 0.41
# At the token limit, such a mean strength over so many last blocks is proof. Of healthy answers that are stopped at a
# random place, 1 in 500 reaches the first, and another 1 in 3,500 the second.
DEAD_ENDS = {4: 0.42, 12: 0.33}


class Familiarity:
    name = "familiarity"

    def __init__(self, context: Context) -> None:
        self._prompt = context.prompt
        self._networks = FamiliarityNetworks()
        self._onset = 0
        self._strengths = deque([0.0], maxlen=max(DEAD_ENDS))

    def read(self, text: Text) -> Finding | None:
        strength, is_repetitive = self._networks.read(text.block, text.finish)
        if strength > DOUBT and ends_in_a_quote(text, self._prompt):
            self._networks.forget()
            strength = 0
        if strength > HOLD and not is_repetitive and ends_near_a_name(text):
            strength = HOLD + (strength - HOLD) * NEAR_A_NAME
        if text.finish and text.end <= SHORT_ANSWER:
            strength *= SHORT_ANSWER_WEIGHT
        else:
            strength = min(strength, self._strengths[-1] + (STEEPEST_LAST_RISE if text.finish else STEEPEST_RISE))
        if text.finish == "length" and self._is_at_a_dead_end():
            strength = max(strength, 1)
        self._strengths.append(max(strength, 0))
        if strength < DOUBT:
            self._onset = text.end
        if strength <= 0:
            return None
        if is_repetitive:
            return Finding(
                "near_loop", "circles around a few words or signs", self._onset, strength, oddity="repetition"
            )
        return Finding("gibberish", "is unlike any language or code", self._onset, strength, oddity="nonsense")

    def _is_at_a_dead_end(self) -> bool:
        strengths = list(self._strengths)
        return any(sum(strengths[-blocks:]) >= mean * blocks for blocks, mean in DEAD_ENDS.items())


@hookimpl
def garblegate_detector() -> type[Familiarity]:
    return Familiarity
