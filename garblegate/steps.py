"""How the core has I/O done without doing any.

Every part of the core that may have to wait is a generator, of the type `Steps`. It yields a command, and a driver in
`transports/` carries the command out and sends back what came of it. So one core serves asyncio, blocking clients, and
tests that have no network.

    command                    the driver                                     answers with
    Send                       starts a request to a back end                 nothing
    Do.RECEIVE                 waits for that request's next event            Head, bytes, Failure or Tick
    Do.CLOSE                   closes it, which stops the generation          nothing
    Head, bytes                writes to the client                           nothing
    Do.BREAK                   drops the client without ending the body       nothing
    RunJob                     runs a detector's slow work, or skips it       the result, or None
    Compute                    runs long work where it delays no one else     nothing
    RunAside                   runs other steps while the request stays open  their result
    Do.PAUSE                   may let other requests run                     nothing
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

TICK_SECONDS = 1.0

Headers = list[tuple[str, str]]
Buffer = bytes | bytearray | memoryview
Body = bytes | list[Buffer]
"""A large body is a list of buffers, most of them views of the client's own bytes."""


def header(headers: Headers, name: str) -> str:
    """`name` must be in lower case."""
    for key, value in headers:
        if key.lower() == name:
            return value
    return ""


@dataclass(slots=True)
class Head:
    """The start of a reply: an event when it comes from a back end, a command when it goes to the client."""

    status: int
    headers: Headers

    def get(self, name: str) -> str:
        return header(self.headers, name)


@dataclass(frozen=True, slots=True)
class Failure:
    """The connection to the back end failed."""

    reason: str
    timed_out: bool = False


@dataclass(frozen=True, slots=True)
class Tick:
    """Drivers send one about every second while they wait, also when no request is under way."""

    now: float
    """Seconds since the steps began."""


@dataclass(slots=True)
class Send:
    backend: str
    path: str
    headers: Headers
    body: Body
    method: str = "POST"
    timeout: float | None = None
    """For a driver that cannot tick while it waits. Only garblegate's own questions have one."""
    is_busy: bool = False
    """If the back end is, a driver may read the reply in batches. Its text is judged in blocks anyway."""


@dataclass(frozen=True, slots=True)
class RunJob:
    run: Callable[[], Any]
    urgent: bool
    priority: float | None = None
    patience: float = 1
    """Seconds after which a driver that serves others too skips it."""


@dataclass(frozen=True, slots=True)
class Compute:
    run: Callable[[], None]


@dataclass(frozen=True, slots=True)
class RunAside:
    steps: "Steps[Any]"


class Do(Enum):
    RECEIVE = auto()
    CLOSE = auto()
    BREAK = auto()
    PAUSE = auto()


Event = Head | bytes | Failure | Tick
"""Empty bytes are the end of the body."""
Command = Send | Head | bytes | RunJob | Compute | RunAside | Do

T = TypeVar("T")
Steps = Generator[Command, Any, T]
OnTick = Callable[[float], Steps[None]]
"""What to do about the time while waiting. It raises to give up."""


def at_once(result: T) -> Steps[T]:
    """Steps that need no I/O."""
    yield from ()
    return result


def ignore_ticks(now: float) -> Steps[None]:
    return at_once(None)


def computed(work: Callable[[], T], is_long: bool) -> Steps[T]:
    """The result of `work`, which is done off the event loop if it `is_long`."""
    if not is_long:
        return work()
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    yield Compute(run)
    if errors:
        raise errors.pop()
    return results.pop()
