"""Control tokens and byte-level marks, which a working runtime never lets into the text."""

import re

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.asked import Asked
from garblegate.detectors.running_sum import RunningSum

# Only tokens that no model is meant to print: others, such as <think> or <|box_start|>, are part of good answers.
LEAK = re.compile(
    r"(?P<reserved><(?:unused\d+|pad|unk|bos|mask|0x[0-9A-F]{2}|SPECIAL_\d+|extra_id_\d+)>|\[(?:PAD\d*|UNK|control_\d+|unused\d+)\]"
    r"|<[|｜](?:reserved_\w+|unused_?\d+|extra_\d+|placeholder\d+|dummy_\d+|fim_\w+|\w*pad|begin.of.\w+|startoftext)[|｜]>)"
    r"|(?P<turn><[|｜](?:im_start|start_header_id|start_of_role|[uU]ser|[aA]ssistant|system)[|｜]>|<start_of_turn>|\[/?INST\])"
    r"|(?P<end><[|｜](?:im_end|eot_id|endoftext|end.of.(?:text|sentence))[|｜]>|<end_of_turn>|<eos>)"
    r"|(?P<mark>(?<=[a-z,.:])[ĠĊ]|(?<=[a-z,.])▁(?=\w))"
)
CLUE = re.compile(r"[>\]ĠĊ▁]")
# One end-of-turn token after a good answer is a blemish. A second turn, or a handful of the others, is garbage.
WEIGHTS = {"reserved": 0.28, "turn": 0.4, "end": 0.22, "mark": 0.15}
SUBJECT = re.compile(
    r"token|template|chatml|prompt format|fine.?tun|\bbpe\b|vocab|sentencepiece|分词|模板|トークン|токен"
)
LONGEST_TOKEN = 40
FADE = 0.002


class Leak:
    name = "leak"

    def __init__(self, context: Context) -> None:
        self._asked = Asked.of(context.prompt)
        self._sum = RunningSum("leaked_tokens", "holds the model's control tokens or byte marks")

    def read(self, text: Text) -> Finding | None:
        evidence = self._weigh(text) if CLUE.search(text.block) else 0
        return self._sum.add(evidence or -FADE, text) if evidence or self._sum.strength else None

    def _weigh(self, text: Text) -> float:
        recent, start = text.recent, len(text.recent) - len(text.block)
        leaks = [leak for leak in LEAK.finditer(recent, max(0, start - LONGEST_TOKEN)) if leak.end() > start]
        weight = sum(WEIGHTS[leak.lastgroup or ""] for leak in leaks if not self._is_cited(leak))
        return weight / 40 if weight and self._asked.mentions(SUBJECT) else weight

    def _is_cited(self, leak: re.Match[str]) -> bool:
        before = leak.string[: leak.start()]
        line = before.rpartition("\n")[2]
        in_code = before.count("```") % 2 or line.count("`") % 2 or line.count('"') % 2 or line.endswith("'")
        return bool(in_code) or self._asked.quotes(leak[0])


@hookimpl
def garblegate_detector() -> type[Leak]:
    return Leak
