"""A good answer, or an error that names the cause."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from garblegate.errors import ContextLengthExceeded, GarbledOutput, GarblegateError, SetupError
from garblegate.guard.blocking import Guard
from garblegate.guard.outcome import Outcome

if TYPE_CHECKING:
    from garblegate.inprocess.load import load
    from garblegate.sdk.iterators import guarded
    from garblegate.sdk.protect import protect
    from garblegate.sdk.transport import Transport

__all__ = [
    "ContextLengthExceeded",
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
    "load": "inprocess.load",
    "guarded": "sdk.iterators",
    "protect": "sdk.protect",
    "Transport": "sdk.transport",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'garblegate' has no attribute {name!r}")
        return getattr(import_module(f"garblegate.{_ON_FIRST_USE[name]}"), name)
