"""What a detector is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

ChannelKind = Literal["content", "reasoning", "tool"]
Oddity = Literal["repetition", "nonsense", "transcript"]
Weight = Literal["garbage", "defect", "blemish"]

SUSPICIOUS = 0.25  # the strength at which text is held, and at which a finding has a say in the wording
HOLD = 0.3  # a strength that holds the text back, and adds little to other findings

# A few tokens can print as nothing: half a character, a stop sequence, the tag that opens reasoning. More cannot.
INVISIBLE_TOKENS = 16
PROMPT_END = 32768  # characters from each end of a longer prompt, which bounds the work that a prompt can cause


def both_ends(prompt: str) -> str:
    return prompt if len(prompt) <= 2 * PROMPT_END + 1 else f"{prompt[:PROMPT_END]}\n{prompt[-PROMPT_END:]}"


@dataclass(frozen=True, slots=True)
class Context:
    """What is known about a text before its first character."""

    prompt: str = ""
    """What the system, the user and the tools said. Never an earlier answer, which may itself be garbage."""
    channel: ChannelKind = "content"
    answer_due: bool = True
    """False where silence is a right answer: after a prefill, or in a raw completion."""
    token_budget: float = 0
    """How many tokens this text may take: infinite if there is no limit, 0 if unknown."""
    structured: bool = False
    """The request asks for JSON or a grammar, or this is a tool call."""
    window: int = 0
    """How many tokens the model can be trusted with, or 0 if unknown."""
    room: int = 0
    """How many of them the prompt leaves."""
    user_turn: str = ""
    """The last thing that the user said, which is a part of `prompt`."""
    offers_tools: bool = False


@dataclass(slots=True)
class Text:
    """The text so far. Blocks end at the same characters however the text arrived."""

    block: str = ""
    """The characters that are new since the last call: at most 32, and maybe none when `finish` is set."""
    recent: str = ""
    """The last 8,192 characters, ending with `block`."""
    end: int = 0
    """The length of the whole text."""
    finish: str | None = None
    """Why the text ends here: "stop", "length", "broken", a runtime's own word, or "switch" to another channel."""
    suspicion: float = 0.0
    """What the detectors before this one make of the text, on the scale of `Finding.strength`."""
    strongest: float = 0.0
    """The most that any one of them does."""

    @property
    def start(self) -> int:
        """Where `block` starts in the whole text."""
        return self.end - len(self.block)


@dataclass(frozen=True, slots=True)
class Finding:
    """A detector's present case against a text. It lasts until the detector's next call."""

    code: str
    reason: str
    """Completes "The model's output ...". It goes into logs, so it describes the text and does not quote it."""
    onset: int
    strength: float = 1.0
    """1 is proof. Less holds the text back, and adds up with what other detectors find."""
    exact: bool = False
    """The onset is right to the character, not only to the block. Such a finding is the one that names a cut."""
    cause: str = ""
    """A sentence or two, if the likely cause is not a broken back end. The cut is then not held against it."""
    oddity: Oddity | None = None
    """Set if a right answer can look like this. The text may then get time to end by itself."""
    unit: str = ""
    """What is repeated, in an exact loop."""
    weight: Weight = "garbage"
    """Only garbage is cut, or adds to suspicion. A proven defect gets one more try, and a blemish a warning."""


@dataclass(frozen=True, slots=True)
class Job:
    """Slow work. `run` is called off the event loop; `then` gets its result, or None if it was skipped."""

    run: Callable[[], Any]
    then: Callable[[Any], Finding | None]
    urgent: bool = True
    """A job that is not is the first to be skipped when others are waiting."""
    priority: float | None = None
    """For work on one scarce thing. Such jobs run one at a time, the highest first, and their text waits longer.
    One that is not urgent is skipped, and not missed, unless nothing is ahead of it."""


class Detector(Protocol):
    """Watches one text from start to finish."""

    @property
    def name(self) -> str: ...

    def read(self, text: Text) -> Finding | list[Finding] | Job | None: ...


class Scorer(Protocol):
    """The reference model, as a detector sees it. It is slow, so call it only in a `Job`."""

    def score(self, passage: str, whole: bool) -> Any:
        """An array with a row for each token but the first, or None while the model is not there."""
