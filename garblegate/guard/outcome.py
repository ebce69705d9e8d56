"""The record of what became of one request."""

import secrets
from dataclasses import dataclass, field
from typing import Literal

from garblegate.errors import GarbledOutput


@dataclass(slots=True)
class AttemptRecord:
    backend: str
    outcome: Literal["served", "cut", "failed", "refused", "overflow", "skipped", "abandoned"] = "abandoned"
    reason: str = ""


@dataclass(slots=True)
class Outcome:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    result: Literal["served", "rescued", "cut", "refused", "failed", "abandoned"] = "abandoned"
    mode: str = "guard"
    format: str = ""
    model: str = ""
    """The one that answered last."""
    verdict: GarbledOutput | None = None
    """The last garbage that was found. When only observing, it was not acted on."""
    attempts: list[AttemptRecord] = field(default_factory=list)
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
