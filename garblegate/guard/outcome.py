"""The record of what became of one request."""

import secrets
from dataclasses import dataclass, field
from typing import Literal


@dataclass(slots=True)
class AttemptRecord:
    backend: str
    outcome: Literal["served", "cut", "failed", "refused", "abandoned"] = "abandoned"
    reason: str = ""


@dataclass(slots=True)
class Outcome:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    result: Literal["served", "rescued", "cut", "refused", "failed", "abandoned"] = "abandoned"
    model: str = ""
    attempts: list[AttemptRecord] = field(default_factory=list)
    degraded: bool = False
    """A detector failed or was skipped, so some text was judged by fewer than all."""
