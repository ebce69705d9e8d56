"""One sentence that keeps coming back, with other text between its copies."""

import re
from dataclasses import replace

from garblegate.detectors.api import HOLD, Finding, Text
from garblegate.detectors.quotes import is_quoted

SHORTEST_SENTENCE = 24  # characters. A label or a step in a sum is shorter
COPIES = 4  # for proof

LIST_ITEM = re.compile(rf"^[ \t]*(?P<number>\d{{1,3}})[.)] +(?P<sentence>[^\d\n]{{{SHORTEST_SENTENCE},}})\n", re.M)
LIST_SPAN = 1536  # characters that are looked back on, which is a dozen such items

SENTENCE_END = re.compile(r"[.!?] |[。！？\n]")
PROSE = re.compile(
    rf"[^\W\d_][^\d_=<>|(){{}}\[\]*`\\$]{{{SHORTEST_SENTENCE - 2},}}"
)  # code rightly has a line many times
LONGEST_SENTENCE = 256
PROSE_SPAN = 768  # characters in which the copies must lie. A song's chorus comes back more slowly
STILL_GOING = 256  # characters since the latest copy


class RecurringSentence:
    """A refrain looks the same, so this only holds the text, until the token limit shows that it led nowhere."""

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt
        self._sentence = ""
        self._copies = 0
        self._onset = 0
        self._last_seen = 0

    def read(self, text: Text) -> Finding | None:
        if text.end - self._last_seen > STILL_GOING:
            self._copies = 0
        if SENTENCE_END.search(text.block):
            self._read_sentences(text)
        if self._copies < 2:
            return None
        finding = Finding(
            "near_loop", f"says one sentence {self._copies} times", self._onset, HOLD, oddity="repetition"
        )
        is_proven = text.finish == "length" and self._copies >= COPIES
        return replace(finding, strength=1, unit=self._sentence) if is_proven else finding

    def _read_sentences(self, text: Text) -> None:
        span = text.recent[-PROSE_SPAN:]
        ended = len(SENTENCE_END.findall(text.block))
        for sentence in SENTENCE_END.split(span[-LONGEST_SENTENCE:])[1:-1][-ended:]:
            copies = span.count(sentence) if PROSE.fullmatch(sentence) else 0
            if copies < 2 or is_quoted(sentence, self._prompt):
                continue
            if not self._copies:
                self._onset = text.end - len(span) + span.rfind(sentence)
            if copies > self._copies:
                self._sentence, self._copies = sentence, copies
            self._last_seen = text.end


def find_equal_items(text: Text, prompt: str) -> Finding | None:
    """A numbered list that says one sentence again and again."""
    end = len(text.recent) if text.finish == "stop" else text.recent.rfind("\n") + 1
    lines = text.recent[max(end - LIST_SPAN, 0) : end].rstrip("\n") + "\n"
    if not (latest := LIST_ITEM.fullmatch(lines, lines.rfind("\n", 0, -1) + 1)):
        return None
    equal = [item for item in LIST_ITEM.finditer(lines) if item["sentence"].strip() == latest["sentence"].strip()]
    numbers = [int(item["number"]) for item in equal]
    is_one_list = numbers == sorted(set(numbers))  # each case of an argument may have a list with the same steps
    if len(equal) < 2 or not is_one_list or is_quoted(latest[0].strip(), prompt):
        return None
    onset = text.end - len(text.recent) + max(end - LIST_SPAN, 0) + equal[1].start()
    reason, strength = f"lists one sentence {len(equal)} times", (len(equal) - 1) / (COPIES - 1)
    return Finding("near_loop", reason, onset, strength, oddity="repetition", unit=latest["sentence"])
