"""What a prompt asks for or quotes, as evidence that odd output is wanted."""

import re
from functools import cached_property

REPEAT_WORDS = re.compile(
    r"\b(?:times|repe[aát]t?|répét|ripet|wiederhol|herhaal|powtórz|tekrar|ulang|lặp|повтор|επαν[άα]λ|opakuj|toista"
    r"|copies|over and over|again and again|verbatim)"
    r"|\b(?:veces|vezes|fois|volte|\w*mal|keer|gånger|ganger|gange|razy|\w*krát|kertaa|kez|kere|defa|kali|lần|раза?"
    r"|разів|φορές|ori|פעמים|مرة|مرات|بار)\b"
    r"|बार|ครั้ง|遍|重复|重複|[0-9十百千][ ]?[次回번]|繰り返|반복"
)
COUNT = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+|(?<![\d.])\d{1,5}(?!\d)")
UNCOUNTED_COPIES = 200  # "a hundred times", spelled out in whatever language


class Asked:
    """Reads the prompt only when a detector first has a doubt, so healthy text pays nothing."""

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt

    @cached_property
    def _folded(self) -> str:
        return self._prompt.casefold()

    @cached_property
    def repetition(self) -> bool:
        return REPEAT_WORDS.search(self._folded) is not None

    @cached_property
    def largest_count(self) -> int:
        return max((int(count.replace(",", "")) for count in COUNT.findall(self._prompt)), default=0)

    def copies(self, unit: str) -> int:
        """How many copies of `unit` the prompt asks for."""
        if not self.repetition or not self._names(unit):
            return 0
        return self.largest_count if self.largest_count >= 5 else UNCOUNTED_COPIES

    def quotes(self, passage: str) -> bool:
        return passage in self._prompt

    def consists_of(self, unit: str) -> bool:
        """A prompt that is itself one long loop drives models into loops. It does not ask for one."""
        return self._prompt.count(unit) * len(unit) > 0.8 * len(self._prompt)

    def _names(self, unit: str) -> bool:
        words = re.findall(r"[^\W\d]+", unit.casefold()) or unit.split()
        return sum(word in self._folded for word in words) >= 0.75 * len(words)
