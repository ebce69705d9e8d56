"""Text that is unlike any healthy text: salad of tokens or of words, or a few words over and over."""

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.asked import Asked
from garblegate.detectors.learned.familiarity import FamiliarityNetworks
from garblegate.detectors.names import ends_near_a_name

# A long answer has many chances to look wrong and a short one has few, so at one false-cut rate it needs less proof.
SHORT_ANSWER, LAST_LOOK = 96, 1.3
HELD = 0.3
STEEPEST = 0.55  # one strange block, however strange, is not proof; the last, cut off anywhere, still less


class Familiarity:
    name = "familiarity"

    def __init__(self, context: Context) -> None:
        self._asked = Asked.of(context.prompt)
        self._reader = FamiliarityNetworks()
        self._onset = 0
        self._strength = 0.0

    def read(self, text: Text) -> Finding | None:
        strength, repetitive = self._reader.read(text.block, text.finish)
        if strength > 0.2 and self._is_wanted(text, repetitive):
            self._reader.forget()
            strength = 0
        if strength > HELD and self._is_plausible(text, repetitive):
            strength = HELD + (strength - HELD) * 0.35
        if text.finish and text.end <= SHORT_ANSWER:
            strength *= LAST_LOOK
        else:
            strength = min(strength, max(self._strength, 0) + (0.75 * STEEPEST if text.finish else STEEPEST))
        self._strength = strength
        if strength < 0.2:
            self._onset = text.end
        if strength <= 0:
            return None
        if repetitive:
            return Finding("near_loop", "circles around a few words or signs", self._onset, strength)
        return Finding("gibberish", "is unlike any language or code", self._onset, strength)

    def _is_plausible(self, text: Text, repetitive: bool) -> bool:
        if repetitive and self._asked.refrains and text.end - self._onset < 1024:
            return True
        if self._asked.has_benefit_of_doubt(text, self._onset) or (not repetitive and ends_near_a_name(text)):
            return True
        return text.finish != "length" and text.end - self._onset < 512 and self._asked.rearranges(text.recent[-64:])

    def _is_wanted(self, text: Text, repetitive: bool) -> bool:
        # The loop detector counts the copies of whatever was requested or quoted.
        return self._asked.excuses_gibberish(text) or (repetitive and self._asked.copies(text.recent[-24:]) > 0)


@hookimpl
def garblegate_detector() -> type[Familiarity]:
    return Familiarity
