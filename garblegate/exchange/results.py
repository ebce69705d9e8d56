"""What can become of one attempt. The planner decides what follows from it."""

from dataclasses import dataclass

from garblegate.errors import ContextLengthExceeded, GarbledOutput, GarblegateError, UpstreamUnavailable
from garblegate.wire.receiving import WholeReply


@dataclass(frozen=True, slots=True)
class Answered:
    pass


@dataclass(frozen=True, slots=True)
class Cut:
    verdict: GarbledOutput
    garbage_got_out: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    """The back end gave no whole answer, though what it gave was not garbage."""

    error: UpstreamUnavailable


@dataclass(frozen=True, slots=True)
class ErrorReply:
    """The back end answered with a status that is no success."""

    reply: WholeReply


@dataclass(frozen=True, slots=True)
class Overflowed:
    error: ContextLengthExceeded


@dataclass(frozen=True, slots=True)
class Skipped:
    reason: str


@dataclass(frozen=True, slots=True)
class Refused:
    """garblegate or a plugin will not have the request served at all."""

    error: GarblegateError


AttemptResult = Answered | Cut | Failed | ErrorReply | Overflowed | Skipped | Refused
