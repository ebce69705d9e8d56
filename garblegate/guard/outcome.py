"""The record of what became of one request."""

import secrets
from dataclasses import dataclass, field
from typing import Literal

from garblegate.errors import GarbledOutput


@dataclass(slots=True)
class AttemptRecord:
    backend: str
    outcome: Literal["served", "cut", "failed", "refused", "skipped", "abandoned"] = "abandoned"
    reason: str = ""


@dataclass(slots=True)
class Outcome:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    result: Literal["served", "rescued", "cut", "refused", "failed", "abandoned"] = "abandoned"
    mode: str = "guard"
    model: str = ""
    verdict: GarbledOutput | None = None
    """The last garbage that was found. When only observing, it was not acted on."""
    attempts: list[AttemptRecord] = field(default_factory=list)
    degraded: bool = False
    """A detector failed or was skipped, so some text was judged by fewer than all."""
