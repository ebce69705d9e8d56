"""What a back end's frames say, in the same terms for every format."""

from dataclasses import dataclass
from typing import Literal

from garblegate.wire.documents import Json


@dataclass(slots=True)
class TextDelta:
    kind: Literal["content", "reasoning"]
    text: str
    choice: int = 0


@dataclass(slots=True)
class CallDelta:
    """A part of a tool call. `ToolCalls` tells which call."""

    position: int | str | None
    """Where the format puts the call among others. None if each delta is a whole call."""
    id: str = ""
    name: str = ""
    arguments: str = ""
    choice: int = 0
    restates: bool = False
    """It gives the whole call again, after its parts."""
    is_function: bool = True
    """False for a tool that takes free text, or that the runtime runs itself."""


@dataclass(slots=True)
class HiddenReasoning:
    """The model reasoned, and the reply may not show what."""


@dataclass(slots=True)
class Usage:
    completion_tokens: int


@dataclass(slots=True)
class Finish:
    reason: str
    """In OpenAI's words."""
    choice: int = 0
    may_hide_length: bool = False
    """Runtimes give this reason also when the tokens ran out, so only the usage can tell."""


Delta = TextDelta | CallDelta | HiddenReasoning | Usage | Finish


class Frame:
    """A back end's bytes, and what they say. There is one for each token, so it is made with the least work."""

    has_output = False
    """It has text or a part of a tool call."""
    is_final = False
    is_progress = False
    """It reports on the prompt's processing, which is of no use to the client later."""

    def __init__(self, raw: bytes, data: Json | None = None) -> None:
        self.raw = raw
        self.data = data
        self.deltas: list[Delta] = []

    def add_output(self, delta: TextDelta | CallDelta) -> None:
        self.deltas.append(delta)
        self.has_output = True

    def text(self, kind: str = "content") -> str:
        return "".join([delta.text for delta in self.deltas if type(delta) is TextDelta and delta.kind == kind])
