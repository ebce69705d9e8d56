"""Control tokens and byte-level marks, which a working runtime never lets into the text."""

import re

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.quotes import is_cited
from garblegate.detectors.running_sum import RunningSum

# Only tokens that no model is meant to print: others, such as <think> or <|box_start|>, are part of good answers.
LEAK = re.compile(
    r"(?P<reserved><(?:unused\d+|pad|unk|bos|mask|0x[0-9A-F]{2}|SPECIAL_\d+|extra_id_\d+)>|\[(?:PAD\d*|UNK|control_\d+|unused\d+)\]"
    r"|<[|｜](?:reserved_\w+|unused_?\d+|extra_\d+|placeholder\d+|dummy_\d+|fim_\w+|\w*pad|begin.of.\w+|startoftext)[|｜]>"
    r"|(?<=<s>)<s>|(?<=</s>)</s>|(?<=<s> )<s>|(?<=</s> )</s>)"  # alone, it is also HTML's strikethrough
    r"|(?P<turn><[|｜](?:im_start|start_header_id|start_of_role|[uU]ser|[aA]ssistant|system)[|｜]>|<start_of_turn>|\[/?INST\])"
    r"|(?P<end><[|｜](?:im_end|end|eot_id|endoftext|end.of.(?:text|sentence))[|｜]>|<end_of_turn>|<eos>)"
    r"|(?P<mark>(?<=[a-z,.:])[ĠĊ]|(?<=[a-z,.])▁(?=\w))"
)
CLUE = re.compile(r"[>\]ĠĊ▁]")
# One end-of-turn token after a good answer is a blemish. A second turn, or a handful of the others, is garbage.
WEIGHTS = {"reserved": 0.28, "turn": 0.4, "end": 0.22, "mark": 0.15}
QUOTED_WEIGHT = 0.25  # of a token that the prompt has too, and that the answer may be talking about
LONGEST_TOKEN = 40
FADE = 0.002  # a block. It is slow, since one turn of a replayed chat can be long


class Leak:
    name = "leak"

    def __init__(self, context: Context) -> None:
        self._prompt = context.prompt
        self._sum = RunningSum("leaked_tokens", "holds the model's control tokens or byte marks", "transcript")

    def read(self, text: Text) -> Finding | None:
        evidence = self._weigh(text) if CLUE.search(text.block) else 0
        return self._sum.add(evidence or -FADE, text.start) if evidence or self._sum.strength else None

    def _weigh(self, text: Text) -> float:
        recent, start = text.recent, len(text.recent) - len(text.block)
        leaks = [leak for leak in LEAK.finditer(recent, max(0, start - LONGEST_TOKEN)) if leak.end() > start]
        return sum(self._weight_of(leak) for leak in leaks if not is_cited(recent[: leak.start()]))

    def _weight_of(self, leak: re.Match[str]) -> float:
        weight = WEIGHTS[leak.lastgroup or ""]
        return QUOTED_WEIGHT * weight if leak[0] in self._prompt else weight


@hookimpl
def garblegate_detector() -> type[Leak]:
    return Leak
