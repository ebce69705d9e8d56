"""Which back ends one request may go to, under which model name, with whose credentials, and by which rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from garblegate.backends.backend import Backend
from garblegate.backends.upkeep import Upkeep
from garblegate.errors import InvalidRequest
from garblegate.exchange.headers import MODE_HEADER, for_fallback, for_home, is_foreign_page
from garblegate.exchange.policy import MODES, Mode, Policy
from garblegate.steps import Headers, header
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
    is_home: bool
    """The client wrote its request for this back end, and gave its key for it. Any other stands in for it."""

    def is_in_rotation(self) -> bool:
        health = self.backend.known_health(self.model)
        return not (health and health.out)


@dataclass(frozen=True, slots=True)
class Route:
    home: Target
    fallbacks: Sequence[Target]
    policy: Policy
    mode: Mode
    caller: Caller
    is_foreign_page: bool

    @property
    def targets(self) -> list[Target]:
        """In the order in which they are tried."""
        return [self.home, *self.fallbacks]


class Router:
    """The back ends and the policy of one proxy or one protected client. It alone knows which back end is first."""

    def __init__(self, backends: Sequence[Backend], policy: Policy, guards_fallbacks: bool = False) -> None:
        """`guards_fallbacks` is for where callers are not the owner of the fallbacks."""
        self.backends = backends
        self.policy = policy
        self.default = backends[0]
        """It gets the requests that generate no text."""
        checks = policy.checks if policy.mode == "guard" else None
        learns_keys = guards_fallbacks and len(backends) > 1 and not self.default.in_process
        self._upkeep = [Upkeep(backend, checks, learns_keys and backend is self.default) for backend in backends]

    def route(self, request: Request, caller: Caller = Caller.OWNER) -> Route:
        model, headers = request.document.get("model"), request.headers
        is_foreign = is_foreign_page(headers, self.policy.allowed_origins)
        first, *others = self.backends
        home = Target(first, first.model_for(model), for_home(headers, first, is_foreign), is_home=True)
        fallbacks = [
            Target(other, other.model_for(model), for_fallback(headers, other, is_foreign), is_home=False)
            for other in others
        ]
        return Route(home, fallbacks, self.policy, self._mode_of(request), caller, is_foreign)

    def due_upkeep(self) -> list[Upkeep]:
        return [upkeep for upkeep in self._upkeep if upkeep.is_due()]

    def _mode_of(self, request: Request) -> Mode:
        asked = header(request.headers, MODE_HEADER).strip().lower() or self.policy.mode
        mode = next((mode for mode in MODES if mode == asked), None)
        if mode is None:
            raise InvalidRequest("invalid_mode", f"The header {MODE_HEADER} must be guard, observe or off.")
        return mode if request.format.generates(request.document) else "off"
