"""What one of the doctor's tests found."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from garblegate.backends.fingerprint import HARMLESS, Comparison
from garblegate.steps import Steps

Run = Callable[[Steps[Any]], Awaitable[Any]]
"""What carries out steps on the back end that is examined."""


@dataclass(frozen=True, slots=True)
class Result:
    test: str
    verdict: Literal["passed", "warning", "failed", "skipped"]
    detail: str = ""
    cause: str = ""


def judged(test: str, fault: str, cause: str) -> Result:
    return Result(test, "failed", fault, cause) if fault else Result(test, "passed")


def compared(test: str, comparison: Comparison, cause: str) -> Result:
    detail = f"{comparison.distance:.3f} apart, where harmless settings give up to {HARMLESS[comparison.method]}"
    return Result(test, "failed", detail, cause) if comparison.is_damage else Result(test, "passed", detail)
