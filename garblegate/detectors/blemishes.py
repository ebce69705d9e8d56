"""Single wrong tokens in an answer that reads well. They are often the first sign of a bad quantisation or kernel."""

import re
from collections.abc import Iterator

import regex

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.leak import LEAK
from garblegate.detectors.quotes import is_cited

STRIDE = 1024  # characters between looks. A blemish holds nothing back, so there is no hurry
OVERLAP = 48  # with the stretch before, for what spans the two

# Latin and Greek letters turn up in any language, as names and symbols.
SCRIPTS = [r"\p{Han}\p{Hiragana}\p{Katakana}", *(rf"\p{{{name}}}" for name in ("Hangul", "Cyrillic", "Arabic", "Thai"))]
SCRIPTS += [rf"\p{{{name}}}" for name in ("Hebrew", "Devanagari", "Bengali", "Tamil", "Georgian", "Armenian")]
SCRIPT_RUNS = [regex.compile(f"[{script}]+") for script in SCRIPTS]
ANY_OF_THE_SCRIPTS = regex.compile(f"[{''.join(SCRIPTS)}]")
STRAY_BYTES = 12  # a token or two
STRAY_SHARE = 0.03  # of the text. With more, the script is one of its languages
FEWEST_APART = 2  # strays that stand as words of their own. One may be a term

DOUBLED = re.compile(r"(?<![\w-])([^\W\d_]{2,}+) \1(?![\w-])")
DOUBLED_WORDS = 4  # different ones. Many languages double a word now and then
CHARACTERS_A_DOUBLED_WORD = 400

REASONS = {
    "stray_script": "has stray characters of another script",
    "stray_control_token": "has a control token or a byte mark in its text",
    "stray_replacement": "has a replacement character",
    "orphan_think_tag": "closes a thought that it never opened",
    "doubled_tokens": "doubles words here and there",
}


class Blemishes:
    name = "blemishes"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._looked_at = 0
        self._doubled: set[str] = set()
        self._first_doubled_at = 0

    def read(self, text: Text) -> list[Finding] | None:
        unread = text.end - self._looked_at
        if unread < STRIDE and not (text.finish and unread):
            return None
        self._looked_at = text.end
        recent, offset = text.recent, text.end - len(text.recent)
        start = max(len(recent) - unread - OVERLAP, 0)
        places = dict(self._find_strays(recent, start))
        findings = [Finding(code, REASONS[code], offset + place, weight="blemish") for code, place in places.items()]
        if self._doubles_words(recent, start, offset):
            findings.append(
                Finding("doubled_tokens", REASONS["doubled_tokens"], self._first_doubled_at, weight="blemish")
            )
        return findings or None

    def _find_strays(self, recent: str, start: int) -> Iterator[tuple[str, int]]:
        context, stretch = self._context, recent[start:]
        if not stretch.isascii() and (place := self._find_stray_script(recent, start)) is not None:
            yield "stray_script", place
        if context.channel == "tool":
            return  # there the others are defects
        if "\ufffd" in stretch.rstrip("\ufffd") and "\ufffd" not in context.prompt:  # a limit can split the last one
            yield "stray_replacement", recent.index("\ufffd", start)
        if ">" in stretch or "]" in stretch or not stretch.isascii():
            leaks = (leak for leak in LEAK.finditer(recent, start) if leak[0] not in context.prompt)
            if leak := next((leak for leak in leaks if not is_cited(recent[: leak.start()])), None):
                yield "stray_control_token", leak.start()
        if "</think>" in stretch and context.answer_due and "think>" not in context.prompt:
            before = recent[: recent.index("</think>", start)]
            if "<think>" not in before and not is_cited(before):
                yield "orphan_think_tag", len(before)

    def _find_stray_script(self, recent: str, start: int) -> int | None:
        if not ANY_OF_THE_SCRIPTS.search(recent, start):
            return None
        for script in SCRIPT_RUNS:
            if not script.search(recent, start) or script.search(self._context.prompt):
                continue
            runs = list(script.finditer(recent, max(start - STRIDE, 0)))
            if sum(len(run[0]) for run in runs) > STRAY_SHARE * min(len(recent), 2 * STRIDE):
                continue
            strays = [run for run in runs if len(run[0].encode()) <= STRAY_BYTES and not _is_set_off(run)]
            if len(strays) * 2 > len(runs) and (len(strays) >= FEWEST_APART or any(map(_is_glued, strays))):
                return strays[0].start()
        return None

    def _doubles_words(self, recent: str, start: int, offset: int) -> bool:
        for doubled in DOUBLED.finditer(recent, start):
            if doubled[0] not in self._context.prompt:
                place = offset + doubled.start()
                if place - self._first_doubled_at > len(self._doubled) * CHARACTERS_A_DOUBLED_WORD or not self._doubled:
                    self._doubled, self._first_doubled_at = set(), place
                self._doubled.add(doubled[1].casefold())
                if len(self._doubled) >= DOUBLED_WORDS:
                    return True
        return False


def _is_glued(run: regex.Match[str]) -> bool:
    return (
        run.string[max(run.start() - 1, 0) : run.start()].isalnum() or run.string[run.end() : run.end() + 1].isalnum()
    )


def _is_set_off(run: regex.Match[str]) -> bool:
    """A writer who gives a foreign term puts it between marks, or in a list."""
    before, after = run.string[: run.start()], run.string[run.end() :]
    if _is_glued(run):
        return False
    return not (before.endswith(" ") and before[-2:-1].isalnum() and after.startswith(" ") and after[1:2].isalnum())


@hookimpl
def garblegate_detector() -> type[Blemishes]:
    return Blemishes
