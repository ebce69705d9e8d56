"""One back end: how it is configured, and what has been learned about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from garblegate.adapters.runtime import Runtime


@dataclass(eq=False)
class Backend:
    name: str
    models: Mapping[str, str] = field(default_factory=dict)
    """This back end's name for each model that clients ask for. `*` stands for any."""
    credentials: str = field(default="", repr=False)
    """The value of its `Authorization` header."""
    runtime: Runtime | None = None
    """None until it has been recognised."""
    in_process: bool = False

    def model_for(self, requested: Any) -> str:
        name = requested if isinstance(requested, str) else ""
        return self.models.get(name) or self.models.get(name.removesuffix(":latest")) or self.models.get("*") or name
