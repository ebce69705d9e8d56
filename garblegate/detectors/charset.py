"""Characters that no language writes with, scripts stirred together, and floods of symbols or white space."""

import re
from itertools import pairwise

import regex

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.asked import Asked
from garblegate.detectors.running_sum import RunningSum

# Tab, line ends and the escape that starts a terminal colour are text.
BROKEN = regex.compile(r"[\ufffd\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]|\x1b(?![\[\]]|$)")
SCRIPTS = "Cyrillic Arabic Hebrew Devanagari Bengali Tamil Telugu Thai Georgian Armenian Hangul Latin"
SCRIPT_RUN = regex.compile(
    "|".join([r"([\p{Han}\p{Hiragana}\p{Katakana}]+)", *(rf"(\p{{{script}}}+)" for script in SCRIPTS.split())])
)
WORDLESS = regex.compile(r"[\p{S}\p{P}]*")
PLAIN = re.compile(r"(?s)(?=.*[a-zA-Z0-9])[ -~\t\n\r]*\Z")  # nearly every block, and nothing to look into
BLANK_RUN = 448
BLANK_ENDING = 56
SYMBOL_RUN = 2048


class Charset:
    name = "charset"

    def __init__(self, context: Context) -> None:
        self._asked = Asked.of(context.prompt)
        self._suspicious = False
        self._broken = RunningSum("invalid_characters", "holds replacement or control characters")
        self._mixed = RunningSum("script_mixing", "mixes unrelated scripts")
        self._blank = RunningSum("whitespace_flood", "is a flood of white space")
        self._symbols = RunningSum("symbol_flood", "is a flood of symbols")

    def read(self, text: Text) -> Finding | None:
        block, size = text.block, len(text.block)
        if text.finish == "length" and (blank := len(text.recent) - len(text.recent.rstrip())) >= BLANK_ENDING:
            return Finding(
                "whitespace_flood", "ran out of tokens in a flood of white space", text.end - blank, exact=True
            )
        if not self._suspicious and block.isascii() and PLAIN.match(block):
            return None
        findings = (
            self._broken.add(self._count_broken(block) / 8 - size / 640, text),
            self._mixed.add(self._count_glued_scripts(block) / 8 - size / 640, text),
            self._blank.add(size / BLANK_RUN if block.isspace() else -size, text),
            self._symbols.add(size / SYMBOL_RUN if WORDLESS.fullmatch(block) else -size, text),
        )
        self._suspicious = any(findings)
        return max(filter(None, findings), key=lambda finding: finding.strength, default=None)

    def _count_broken(self, block: str) -> int:
        return sum(not self._asked.quotes(character) for character in BROKEN.findall(block))

    def _count_glued_scripts(self, block: str) -> int:
        """Changes of script inside a word, in a block with three scripts or more. Two is everyday writing."""
        if block.isascii():
            return 0
        runs = list(SCRIPT_RUN.finditer(block))
        if len({run.lastindex for run in runs}) < 3 or self._asked.quotes(block):
            return 0
        return sum(left.end() == right.start() for left, right in pairwise(runs))


@hookimpl
def garblegate_detector() -> type[Charset]:
    return Charset
