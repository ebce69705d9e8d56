"""A good answer, or an error that names the cause."""

from garblegate.errors import GarbledOutput, GarblegateError
from garblegate.guard.blocking import Guard

__all__ = ["GarbledOutput", "GarblegateError", "Guard"]
