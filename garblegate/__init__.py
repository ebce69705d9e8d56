"""A good answer, or an error that names the cause.

This module has the public names. `docs/architecture.md` has the layers under it, and one request's way through them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from garblegate.errors import ContextLengthExceeded, Flaw, GarbledOutput, GarblegateError, SetupError
from garblegate.exchange.outcome import Outcome
from garblegate.sdk.guard import Guard

if TYPE_CHECKING:
    from garblegate.sdk.iterators import guarded
    from garblegate.sdk.load import load
    from garblegate.sdk.protect import protect
    from garblegate.sdk.transport import Transport

__all__ = [
    "ContextLengthExceeded",
    "Flaw",
    "GarbledOutput",
    "GarblegateError",
    "Guard",
    "Outcome",
    "SetupError",
    "Transport",
    "guarded",
    "load",
    "protect",
]

_ON_FIRST_USE = {
    "load": "sdk.load",
    "guarded": "sdk.iterators",
    "protect": "sdk.protect",
    "Transport": "sdk.transport",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'garblegate' has no attribute {name!r}")
        return getattr(import_module(f"garblegate.{_ON_FIRST_USE[name]}"), name)
