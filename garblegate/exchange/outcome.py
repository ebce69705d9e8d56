"""The record of what became of one request."""

import os
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, get_args

from garblegate.errors import Flaw, GarbledOutput

Result = Literal["served", "rescued", "cut", "refused", "failed", "abandoned"]
RESULTS: tuple[Result, ...] = get_args(Result)


def new_request_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    backend: str
    outcome: Literal["served", "cut", "defective", "failed", "refused", "overflow", "skipped", "abandoned"]
    reason: str = ""
    verdict: GarbledOutput | None = None
    defect: Flaw | None = None
    """The one for which it was given up."""
    model: str = ""
    is_sound: bool | None = None
    """Whether the back end knew an answer in the conversation that was cut, if it was asked."""

    @property
    def is_cut_call(self) -> bool:
        return self.verdict is not None and self.verdict.channel == "tool"


@dataclass(frozen=True, slots=True)
class HealingRecord:
    action: str
    channel: str
    rewound: int
    """The characters that were thrown away."""
    settings: dict[str, Any]
    """Those that garblegate changed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """It is made once, when the request has ended."""

    id: str = field(default_factory=new_request_id)
    result: Result
    mode: str = "guard"
    format: str = ""
    model: str = ""
    """The one that answered last."""
    substitute_for: str = ""
    """The model that the client asked for, if another answered in its place."""
    verdict: GarbledOutput | None = None
    """The last garbage that was found. When only observing, it was not acted on."""
    warnings: list[Flaw] = field(default_factory=list)
    """The defects and blemishes of the answer that was served."""
    attempts: list[AttemptRecord] = field(default_factory=list)
    healings: list[HealingRecord] = field(default_factory=list)
    prompt_tokens: int | None = None
    """None where the back end reported no usage."""
    completion_tokens: int = 0
    """Those that the client was given."""
    wasted_tokens: int = 0
    """Those that were generated and thrown away."""
    truncated: str = ""
    """What the runtime dropped of the prompt: "old turns", or "as requested"."""
    degraded: bool = False
    """A detector failed or was skipped, so some text was judged by fewer than all."""
    plugin_errors: list[str] = field(default_factory=list)
    first_token_delay: float | None = None
    """Seconds from the first token received to the first shown, for a stream."""
    longest_hold: float = 0

    @classmethod
    def of_text(
        cls,
        ending: BaseException | None,
        degraded: bool,
        warnings: list[Flaw],
        prompt_tokens: int | None,
        completion_tokens: int,
    ) -> "Outcome":
        """For a text that was guarded with no back end to plan for. `ending` is what it raised, if anything."""
        result: Literal["served", "cut", "failed", "abandoned"]
        verdict = ending if isinstance(ending, GarbledOutput) else None
        if verdict:
            result, reason = "cut", verdict.code
        elif isinstance(ending, Exception):
            result, reason = "failed", type(ending).__name__
        else:
            result, reason = "abandoned" if ending else "served", ""
        return cls(
            result=result,
            format="text",
            verdict=verdict,
            warnings=[] if verdict else warnings,
            attempts=[AttemptRecord("local", result, reason, verdict)],
            prompt_tokens=prompt_tokens,
            completion_tokens=completion_tokens,
            degraded=degraded,
        )

    def as_json(self) -> dict[str, Any]:
        """It has none of the prompt's text or the answer's."""
        attempts = [{"backend": one.backend, "outcome": one.outcome, "reason": one.reason} for one in self.attempts]
        plain = {about.name: getattr(self, about.name) for about in FIELDS}
        healings = [asdict(healing) for healing in self.healings]
        warnings, verdict = [flaw.as_json() for flaw in self.warnings], self.verdict and self.verdict.as_json()
        return plain | {"attempts": attempts, "healings": healings, "warnings": warnings, "verdict": verdict}


FIELDS = fields(Outcome)
