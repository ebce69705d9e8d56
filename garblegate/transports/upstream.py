"""What a driver needs of a back end."""

from collections.abc import AsyncIterable, Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Protocol

from garblegate.steps import Body, Failure, Head, Headers, Send


@dataclass(slots=True)
class Call:
    method: str
    path: str
    headers: Headers
    body: Body | AsyncIterable[bytes] | None = None
    decompress: bool = True
    may_rest: bool = False


@dataclass(slots=True)
class Reply:
    head: Head
    read: Callable[[], Awaitable[bytes]]
    """The next bytes, or none at the end. Cancelling it loses nothing."""
    close: Callable[[], None]
    """Also stops the generation."""
    rest: Callable[[float], None] | None = None
    """Has the next `read` wait for more bytes than one frame, for at most so many seconds, or for the reply's end."""
    is_spent: Callable[[], bool] = lambda: False
    """Whether `read` is known to have nothing more to give."""


class Upstream(Protocol):
    async def open(self, call: Call) -> Reply: ...

    def explain(self, error: Exception) -> str | None:
        """Completes "The back end ..." for an error of `open` or `read`. None if it is not the back end's."""

    async def close(self) -> None: ...


BlockingUpstream = Callable[[Send], Generator[Head | bytes | Failure, None, None]]
"""Yields the reply's head and then its bytes. Closing it stops the generation."""
