"""Characters that no language writes with, scripts stirred together, and floods of symbols or white space."""

import re
from itertools import pairwise

import regex

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.api import HOLD
from garblegate.detectors.quotes import is_quoted
from garblegate.detectors.running_sum import RunningSum

# Tab, line ends and the escape that starts a terminal colour are text.
BROKEN = regex.compile(r"[\ufffd\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]|\x1b(?![\[\]]|$)")
SCRIPTS = "Cyrillic Arabic Hebrew Devanagari Bengali Tamil Telugu Thai Georgian Armenian Hangul Latin"
SCRIPT_RUN = regex.compile(
    "|".join([r"([\p{Han}\p{Hiragana}\p{Katakana}]+)", *(rf"(\p{{{script}}}+)" for script in SCRIPTS.split())])
)
WORDLESS = regex.compile(r"[\p{S}\p{P}]*")
PLAIN = re.compile(r"(?s)(?=.*[a-zA-Z0-9])[ -~\t\n\r]*\Z")  # nearly every block, and nothing to look into
BLANK_RUN = 448  # characters, at the start of a text
BLANK_RUN_AFTER_TEXT = 1536  # tables are padded to their widest cell
BLANK_HELD = 128  # deep indentation is shorter
BLANK_ENDING = 56  # at the token limit
SYMBOL_RUN = 2048  # a large drawing
BAD_CHARACTERS = 8  # for proof. A few are a blemish, as from a token that ends inside a character
FADE = 640  # sound characters undo so much evidence as is proof
QUOTED_WEIGHT = 0.25  # of a character that the prompt has too, and that the answer may be talking about
MIXED_SCRIPTS = 3  # in one block. Two is everyday writing


class Charset:
    name = "charset"

    def __init__(self, context: Context) -> None:
        self._prompt = context.prompt
        self._suspicious = False
        self._blank_run = 0
        self._broken = RunningSum("invalid_characters", "holds replacement or control characters", "nonsense")
        self._mixed = RunningSum("script_mixing", "mixes unrelated scripts", "nonsense")
        self._blank = RunningSum("whitespace_flood", "is a flood of white space", "repetition")
        self._symbols = RunningSum("symbol_flood", "is a flood of symbols", "repetition")

    def read(self, text: Text) -> Finding | None:
        block, size = text.block, len(text.block)
        if text.finish == "length" and (blank := len(text.recent) - len(text.recent.rstrip())) >= BLANK_ENDING:
            return Finding(
                "whitespace_flood", "ran out of tokens in a flood of white space", text.end - blank, exact=True
            )
        if not self._suspicious and block.isascii() and PLAIN.match(block):
            return None
        fade, is_blank = size / FADE, block.isspace() or not block
        self._blank_run = self._blank_run + size if is_blank else 0
        blank_proof = BLANK_RUN if self._blank_run == text.end else BLANK_RUN_AFTER_TEXT
        blankness = max(self._blank_run / blank_proof, HOLD if self._blank_run >= BLANK_HELD else 0)
        findings = (
            self._broken.add(self._count_broken(block) / BAD_CHARACTERS - fade, text.start),
            self._mixed.add(self._count_glued_scripts(block) / BAD_CHARACTERS - fade, text.start),
            self._blank.add(blankness - self._blank.strength, text.start),
            self._symbols.add(size / SYMBOL_RUN if WORDLESS.fullmatch(block) else -size, text.start),
        )
        self._suspicious = any(findings)
        return max(filter(None, findings), key=lambda finding: finding.strength, default=None)

    def _count_broken(self, block: str) -> float:
        return sum(QUOTED_WEIGHT if character in self._prompt else 1 for character in BROKEN.findall(block))

    def _count_glued_scripts(self, block: str) -> int:
        """Changes of script inside a word."""
        if block.isascii():
            return 0
        runs = list(SCRIPT_RUN.finditer(block))
        if len({run.lastindex for run in runs}) < MIXED_SCRIPTS or is_quoted(block, self._prompt):
            return 0
        return sum(left.end() == right.start() for left, right in pairwise(runs))


@hookimpl
def garblegate_detector() -> type[Charset]:
    return Charset
