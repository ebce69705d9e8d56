"""A template's markup that the runtime should have parsed, and damage in a tool call's arguments. Both are defects."""

import regex

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.api import HOLD
from garblegate.detectors.quotes import is_cited

# How the families of models mark a call or a channel.
MARKUP = regex.compile(
    r"</?(?:\w{1,12}:)?(?:tool_calls?|function_calls?|toolcall|TOOLCALL)>"  # Hermes, Qwen, GLM, MiniMax, Nemotron
    r"|<(?:function|parameter)=|<arg_key>|<start_function_call>"  # Qwen's coder, Llama, GLM, Gemma
    r"|\[TOOL_CALLS\]"  # Mistral
    r"|<[|｜](?:channel|message|constrain|call|python_tag|DSML|(?:tool|function)[_▁]\w{0,12}[\w▁]{0,12})[|｜>]"
)
# In arguments, any control token, and the tags that end a value.
MARK_IN_ARGUMENTS = regex.compile(r'<[|｜](?:"|[\w▁]{2,32})[|｜<]|</(?:parameter|arg_value|tool_call)>|<escape>')
LONGEST_MARK = 48
REPLACEMENT = "\ufffd"


class Markup:
    name = "markup"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._is_call = context.channel == "tool"
        # A raw completion is meant to have markup, and a thought may plan a call.
        self._is_answer = context.channel == "content" and (context.answer_due or context.offers_tools)
        self._may_be_in_a_mark = False

    def read(self, text: Text) -> Finding | None:
        block = text.block
        if self._is_call and REPLACEMENT in block and REPLACEMENT not in self._context.prompt:
            onset = text.start + block.index(REPLACEMENT)
            return Finding("damaged_arguments", "has replacement characters in a tool call", onset, weight="defect")
        if (self._is_call or self._is_answer) and (self._may_be_in_a_mark or "<" in block or "[" in block):
            return self._find_mark(text)
        return None

    def _find_mark(self, text: Text) -> Finding | None:
        pattern, recent = MARK_IN_ARGUMENTS if self._is_call else MARKUP, text.recent
        block_start = len(recent) - len(text.block)
        self._may_be_in_a_mark = False
        for mark in pattern.finditer(recent, max(block_start - LONGEST_MARK, 0), partial=True):
            onset = text.end - len(recent) + mark.start()
            if mark.partial and mark[0]:  # the next block decides, and this one waits for it
                self._may_be_in_a_mark = True
                return self._finding(onset, HOLD)
            if not mark.partial and mark.end() > block_start and not self._is_meant(mark[0], recent[: mark.start()]):
                return self._finding(onset, 1)
        return None

    def _is_meant(self, mark: str, before: str) -> bool:
        """A client that offers no tools may ask for such markup, to parse it itself."""
        if self._is_call:
            closes_a_tag = mark.startswith("</") and f"<{mark[2:-1]}" in before
            return closes_a_tag or mark in self._context.prompt
        return is_cited(before) or (not self._context.offers_tools and mark.lstrip("</") in self._context.prompt)

    def _finding(self, onset: int, strength: float) -> Finding:
        if self._is_call:
            return Finding("damaged_arguments", "has template marks in a tool call", onset, strength, weight="defect")
        reason = "has the markup of a tool call or a channel as plain text"
        return Finding("unparsed_markup", reason, onset, strength, weight="defect")


@hookimpl
def garblegate_detector() -> type[Markup]:
    return Markup
