"""What passes between an `Exchange` and its driver."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from garblegate.detectors.api import Job
from garblegate.guard.watch import Pause
from garblegate.wire.documents import Body

Headers = list[tuple[str, str]]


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
    """Seconds since the request began. Drivers send one about every second while they wait."""

    now: float


@dataclass(slots=True)
class Send:
    """Start a request to a back end."""

    backend: str
    path: str
    headers: Headers
    body: Body
    method: str = "POST"
    timeout: float | None = None
    """For a driver that cannot tick while it waits."""
    is_busy: Callable[[], bool] | None = None
    """While it is, a driver may read the reply in batches. Its text is judged in blocks anyway."""


@dataclass(frozen=True, slots=True)
class Aside:
    """Run other steps to their end, while the present request stays open. It is answered with their result."""

    steps: "Steps[Any]"


@dataclass(frozen=True, slots=True)
class Compute:
    """Call this where it keeps no other request waiting."""

    run: Callable[[], None]


class Do(Enum):
    RECEIVE = auto()
    """Answer with the next event: a `Head`, bytes (none at the end), a `Failure` or a `Tick`.

    With no request under way, that is the next `Tick`.
    """
    ABORT = auto()
    """Close the connection to the back end, which stops its generation."""
    BREAK = auto()
    """Drop the client's connection without ending the body."""


Event = Head | bytes | Failure | Tick
# Bytes go to the client. A job is answered with its result, or None if it was skipped.
Command = Send | Head | bytes | Job | Aside | Compute | Pause | Do

T = TypeVar("T")
Steps = Generator[Command, Any, T]


def computed(work: Callable[[], T], is_long: bool) -> Steps[T]:
    """The result of `work`, which is done off the event loop if it `is_long`."""
    if not is_long:
        return work()
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    yield Compute(run)
    return result.result()


def at_once(result: T) -> Steps[T]:
    """Steps that need no I/O."""
    yield from ()
    return result
