"""What a prompt asks for or quotes, as evidence that odd output is wanted."""

import re
import zlib
from functools import cached_property

from garblegate.detectors.api import Text

REPEAT_WORDS = re.compile(
    r"\b(?:times|repe[aát]t?|répét|ripet|wiederhol|herhaal|powtórz|tekrar|ulang|lặp|повтор|επαν[άα]λ|opakuj|toista"
    r"|copies|over and over|again and again|verbatim)"
    r"|\b(?:veces|vezes|fois|volte|\w*mal|keer|gånger|ganger|gange|razy|\w*krát|kertaa|kez|kere|defa|kali|lần|раза?"
    r"|разів|φορές|ori|פעמים|مرة|مرات|بار)\b"
    r"|बार|ครั้ง|遍|重复|重複|[0-9十百千][ ]?[次回번]|繰り返|반복"
)
NONSENSE_WORDS = re.compile(
    r"\b(?:gibberish|nonsens|gobbledygook|word salad|made-up words|invented words|glossolalia|lorem|zalgo|mojibake"
    r"|scramble|jumble|anagram|rot-?13|caesar|atbash|vigen[eè]re|pig latin|obfuscate|keysmash|keyboard mash"
    r"|(?:shuffle|reverse) (?:\w+ ){0,3}(?:words|letters|sentence|text)|(?:write|spell|say) .{0,80}backwards"
    r"|random(?:ly)? (?:[\w-]+ ){0,3}(?:words|letters|characters|strings?|text|tokens|symbols|syllables|unicode)"
    r"|(?:generate|create|make|give|suggest) (?:\S+ ){0,5}(?:password|passphrase|seed phrase)|scat\b|beatbox"
    r"|galimat[ií]as|sin sentido|charabia|kauderwelsch|zufällige|aléatoires|aleatori[ao]s|бессмыс|абракадабр|случайных)"
    r"|乱码|胡言乱语|随机.{0,12}[字词]|ランダムな(?:文字|単語)|でたらめ|무작위 (?:단어|문자)"
)
REFRAIN_WORDS = re.compile(
    r"\b(?:song|lyric|chorus|chant|mantra|placeholder|filler|canci[oó]n|chanson|песн)|歌词|歌詞|가사"
)
COUNT = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+|(?<![\d.])\d{1,5}(?!\d)")
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\d]+")  # where there are no spaces, each character
COPIES = re.compile(r"(.+?)\1{2,}")
PICTURES_OR_DIGITS = re.compile(r"[\s\d,.\u200d\u2500-\u2bff\ufe0f\U0001f000-\U0001faff]+")
REQUESTED_NONSENSE = 4000  # characters
UNNAMED_COPIES = 1000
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
        return self.mentions(REPEAT_WORDS)

    @cached_property
    def refrains(self) -> bool:
        return self.mentions(REFRAIN_WORDS)

    @cached_property
    def nonsense(self) -> bool:
        """Only the prompt's ends count: a long document in the middle mentions everything."""
        return NONSENSE_WORDS.search(f"{self._folded[:500]} {self._folded[-1000:]}") is not None

    @cached_property
    def largest_count(self) -> int:
        return max((int(count.replace(",", "")) for count in COUNT.findall(self._prompt)), default=0)

    @cached_property
    def _monotonous(self) -> bool:
        """A prompt that is itself one long loop drives models into loops. It does not ask for one."""
        encoded = self._prompt.encode(errors="replace")
        return len(zlib.compress(encoded)) < 0.05 * len(encoded)

    def copies(self, unit: str) -> int:
        """How many copies of `unit` the prompt asks for."""
        if self.repetition and self._names(unit):
            return self.largest_count if self.largest_count >= 5 else UNCOUNTED_COPIES
        # "60 party poppers", "1/7 to 240 places": a prompt describes these without spelling them out.
        return min(self.largest_count, UNNAMED_COPIES) if PICTURES_OR_DIGITS.fullmatch(unit) else 0

    def quotes(self, passage: str) -> bool:
        return passage in self._prompt and not self._monotonous

    def excuses_gibberish(self, text: Text) -> bool:
        if self.nonsense and text.end < REQUESTED_NONSENSE:
            return True
        return text.end >= 24 and (self.quotes(text.recent[-24:]) or self.quotes(text.recent[-40:][:24]))

    def mentions(self, subject: re.Pattern[str]) -> bool:
        return subject.search(self._folded) is not None

    def _names(self, unit: str) -> bool:
        unit = COPIES.sub(r"\1", unit) if len(unit) <= 32 else unit
        words = WORD.findall(unit.casefold()) or set(unit) - {" ", "\n"}
        return sum(word in self._folded for word in words) >= 0.75 * len(words)
