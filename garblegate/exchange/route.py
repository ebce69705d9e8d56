"""Which back ends one request may go to, under which model name, with whose credentials, and by which rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from garblegate.backends.backend import Backend
from garblegate.exchange.policy import Mode, Policy
from garblegate.steps import Headers
from garblegate.wire.request import Request


class Caller(Enum):
    OWNER = auto()
    """A program that holds the settings itself, or a client with one of `client_keys`."""
    LOCAL = auto()
    REMOTE = auto()


@dataclass(frozen=True, slots=True)
class Target:
    """One back end, as one request would reach it."""

    backend: Backend
    model: str
    headers: Headers
    is_first: bool
    """It is first in the settings, so it alone gets the client's key, and it decides who is served."""
    is_home: bool
    """The client wrote its request for this back end. Any other stands in for it."""
    is_substitute: bool = False
    """Its model is not the one that was asked for."""

    def is_in_rotation(self) -> bool:
        health = self.backend.known_health(self.model)
        return not (health and health.out)


@dataclass(frozen=True, slots=True)
class Route:
    targets: Sequence[Target]
    """In the order in which they are tried."""
    requested_model: str
    policy: Policy
    mode: Mode
    caller: Caller
    is_foreign_page: bool

    @property
    def home(self) -> Target:
        return self.targets[0]

    @property
    def first(self) -> Target:
        return next(target for target in self.targets if target.is_first)

    def can_continue(self, request: Request) -> bool:
        """A grammar would start over."""
        return self.policy.continuation and request.choices == 1 and not request.context.structured
