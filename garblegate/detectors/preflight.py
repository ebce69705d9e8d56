"""What a plugin's preflight check is given."""

from dataclasses import dataclass
from typing import Any, Protocol

from garblegate.detectors.api import Context
from garblegate.steps import Steps


@dataclass(frozen=True, slots=True)
class BackendInfo:
    name: str
    runtime: str


@dataclass(frozen=True, slots=True)
class FormatInfo:
    name: str


class BackendQuestions(Protocol):
    def get(self, path: str) -> Steps[dict[str, Any]]:
        """With `yield from`, the back end's JSON at `path`. It is empty unless the reply is a success."""


@dataclass(slots=True)
class Preflight:
    """A request as one back end is about to get it. Assign a new `document` to change it. Nothing else is read back."""

    backend: BackendInfo
    model: str
    format: FormatInfo
    context: Context
    document: dict[str, Any]
    link: BackendQuestions
