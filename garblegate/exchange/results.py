"""What can become of one attempt. The planner decides what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from garblegate.errors import ContextLengthExceeded, Flaw, GarbledOutput, GarblegateError, UpstreamUnavailable
from garblegate.wire.deltas import Frame
from garblegate.wire.receiving import WholeReply


@dataclass(frozen=True, slots=True)
class Answered:
    pass


@dataclass(frozen=True, slots=True)
class Cut:
    verdict: GarbledOutput
    unshown: Sequence[Frame]
    """The attempt's frames that the client has not been given, if they have all been kept."""
    unshown_before_onset: int
    """In characters of the text that was cut. It is negative if some of the garbage was shown."""
    garbage_got_out: bool
    """Into the answer. Reasoning does not count."""
    has_reasoned: bool

    @property
    def garbage_shown(self) -> int:
        return max(-self.unshown_before_onset, 0) if self.garbage_got_out else 0


@dataclass(frozen=True, slots=True)
class Defective:
    """It was given up for another try, before the client had seen the defect."""

    defect: Flaw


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


AttemptResult = Answered | Cut | Defective | Failed | ErrorReply | Overflowed | Skipped | Refused
