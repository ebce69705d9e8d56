"""What the proxy needs of a back end."""

from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from garblegate.guard.messages import Head, Headers


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: str
    headers: Headers
    body: bytes | AsyncIterable[bytes] | None = None
    decompress: bool = True


@dataclass(frozen=True, slots=True)
class Reply:
    head: Head
    read: Callable[[], Awaitable[bytes]]
    """The next bytes, or none at the end. Cancelling it loses nothing."""
    close: Callable[[], None]
    """Also stops the generation."""


class Upstream(Protocol):
    async def open(self, call: Call) -> Reply:
        """May raise `OSError` or `aiohttp.ClientError`, and so may the reply's `read`."""

    async def close(self) -> None: ...
