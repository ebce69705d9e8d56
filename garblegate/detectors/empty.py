"""No answer, where one was due."""

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.api import HOLD, INVISIBLE_TOKENS


class Empty:
    name = "empty"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._blank = context.channel == "content" and context.answer_due

    def read(self, text: Text) -> Finding | None:
        self._blank = self._blank and not text.block.strip()
        if not self._blank:
            return None
        if text.finish == "stop" or (text.finish == "length" and self._context.token_budget > INVISIBLE_TOKENS):
            return Finding("empty_output", "is empty", onset=0)
        return None if text.finish else Finding("empty_output", "is blank so far", onset=0, strength=HOLD)


@hookimpl
def garblegate_detector() -> type[Empty]:
    return Empty
