"""What a prompt asks for or quotes, as evidence that odd output is wanted."""

import re
import zlib
from functools import cached_property
from weakref import WeakValueDictionary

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
    r"|\w*sc?ramble|jumble|anagram|rot-?13|caesar|atbash|vigen[eè]re|pig latin|obfuscate|keysmash|keyboard mash"
    r"|(?:shuffle|reverse) (?:\w+ ){0,3}(?:words|letters|sentence|text)|(?:write|spell|say) .{0,80}backwards"
    r"|random(?:ly)? (?:[\w-]+ ){0,3}(?:words|letters|characters|strings?|text|tokens|symbols|syllables|unicode)"
    r"|(?:generate|create|make|give|suggest) (?:\S+ ){0,5}(?:password|passphrase|seed phrase)|scat\b|beatbox"
    r"|galimat[ií]as|sin sentido|charabia|kauderwelsch|zufällige|aléatoires|aleatori[ao]s|бессмыс|абракадабр|случайных)"
    r"|乱码|胡言乱语|随机.{0,12}[字词]|ランダムな(?:文字|単語)|でたらめ|무작위 (?:단어|문자)"
)
REFRAIN_WORDS = re.compile(
    r"\b(?:song|lyric|poem|poetry|verse|ballad|rap\b|po[eè]m|gedicht|стих|chorus|chant|mantra|placeholder|filler|canci[oó]n|chanson|coro\b|lied\b|песн)|诗|詩|歌词|歌詞|가사"
)
# Requests whose right answer is often neither prose nor code.
ODD_FORM_WORDS = re.compile(
    r"\b(?:encod|decod|base\d\d|hex|binary|bytes?\b|data uri|utf-?\d|unicode|code page|ascii|emoji|morse|braille"
    r"|label|tags?\b|tagg|classify|token|transcri|transliterat|ocr\b|receipt|scripts\b|alphabet|syllab|phonetic"
    r"|svg|draw|sketch|grid|matrix|maze|pattern|sequence|moves\b|steps only|array|initiali[sz]er|pad(?:ded|ding)"
    r"|dump|prints?\b|looks? like|example of|simulate|pretend|role.?play|imitate"
    r"|act (?:as|like)|glitch|cursed|keyboard|scream|laugh|sounds?\b|rhym|twister|stutter|test (?:data|strings?)"
    r"|dummy|fake|made.up|make up|invent|random|keywords?|hashtags?|stop.?words?|word list|synonyms|sort|reverse"
    r"|only\b|nothing else|in full|spelled out|separated|per line|exactly|raw\b|compact|minif)"
    r"|识别|编码|只输出|表格|のみ|только|solo\b|seulement|nur\b"
)
COUNT = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+|(?<![\d.])\d{1,5}(?!\d)")
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\d]+")  # where there are no spaces, each character
LONG_WORD = re.compile(r"[^\W\d_]{3,}")
COPIES = re.compile(r"(.+?)\1{2,}")
PICTURES_OR_DIGITS = re.compile(r"[\s\d,.\u200d\u2500-\u2bff\ufe0f\U0001f000-\U0001faff]+")
REQUESTED_NONSENSE = 4000  # characters
ODD_OPENING, ODD_ANSWER = 96, 768  # by where an odd answer has begun, and by where it is usually over
UNNAMED_COPIES = 1000
UNCOUNTED_COPIES = 200  # "a hundred times", spelled out in whatever language


_in_use: "WeakValueDictionary[str, Asked]" = WeakValueDictionary()


class Asked:
    """Reads the prompt only when a detector first has a doubt, so healthy text pays nothing."""

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt
        self._mentioned: dict[re.Pattern[str], bool] = {}

    @staticmethod
    def of(prompt: str) -> "Asked":
        """One for all the detectors of all of a request's texts, so that the prompt is read once."""
        return _in_use.get(prompt) or _in_use.setdefault(prompt, Asked(prompt))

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
    def _invites_oddness(self) -> bool:
        request = self._folded[-300:]
        counts = any(10 <= int(count.replace(",", "")) <= UNNAMED_COPIES for count in COUNT.findall(request))
        return (counts or self.refrains or ODD_FORM_WORDS.search(request) is not None) and not self._monotonous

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

    def has_benefit_of_doubt(self, text: Text, onset: int) -> bool:
        """An answer that was asked to be odd is so from the start, and ends by itself. Garbage mostly runs on.

        Such text is held for that long, in place of being cut.
        """
        may_end_well = text.end < ODD_ANSWER and text.finish not in ("length", "broken")
        return onset < ODD_OPENING and may_end_well and self._invites_oddness

    def rearranges(self, passage: str) -> bool:
        """Whether it is made of the prompt's own words, as a sorted list or a row of labels is."""
        words = LONG_WORD.findall(passage.casefold())
        known = [word for word in words if word in self._folded]
        return len(set(known)) >= 2 and len(known) >= 0.7 * len(words) and not self._monotonous

    def mentions(self, subject: re.Pattern[str]) -> bool:
        if subject not in self._mentioned:
            self._mentioned[subject] = subject.search(self._folded) is not None
        return self._mentioned[subject]

    def _names(self, unit: str) -> bool:
        unit = COPIES.sub(r"\1", unit) if len(unit) <= 32 else unit
        words = WORD.findall(unit.casefold()) or set(unit) - {" ", "\n"}
        return sum(word in self._folded for word in words) >= 0.75 * len(words)
