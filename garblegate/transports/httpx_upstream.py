"""Back ends that are reached through a transport of `httpx`, or of `httpx2`, whose interface is the same."""

import asyncio
import sys
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from garblegate.steps import Failure, Head, Headers, Send
from garblegate.transports.upstream import Call, Reply
from garblegate.wire.documents import as_bytes

_closing: set["asyncio.Task[None]"] = set()


def library_of(instance: object) -> Any:
    kinds = (kind.__module__.partition(".")[0] for kind in type(instance).__mro__)
    return sys.modules[next(name for name in kinds if name in ("httpx", "httpx2"))]


@dataclass(frozen=True, slots=True)
class HttpxUpstream:
    library: Any
    transport: Any
    root: str
    extensions: dict[str, Any] = field(default_factory=dict)
    """The client's own timeouts among them."""
    patience: float | None = None

    def stream(self, send: Send) -> Generator[Head | bytes | Failure, None, None]:
        timeouts = self.extensions.get("timeout", {})
        longest = min(filter(None, (timeouts.get("read"), send.timeout or self.patience)), default=None)
        request = self._request(send.method, send.path, send.headers, send.body)
        request.extensions["timeout"] = {**timeouts, "read": longest}  # nothing else can interrupt a blocked read
        try:
            response = self.transport.handle_request(request)
            try:
                yield _head_of(response)
                yield from filter(None, response.iter_bytes())
            finally:
                response.close()
        except self.library.RequestError as error:
            yield Failure(self.explain(error) or "", timed_out=isinstance(error, self.library.ReadTimeout))

    async def open(self, call: Call) -> Reply:
        response = await self.transport.handle_async_request(
            self._request(call.method, call.path, call.headers, call.body)
        )
        chunks: asyncio.Queue[bytes | Exception] = asyncio.Queue(16)

        # A read that is cancelled would end the library's iterator, so a task of its own does the reading.
        async def pump() -> None:
            try:
                async for chunk in response.aiter_bytes():
                    await chunks.put(chunk)
                await chunks.put(b"")
            except Exception as error:
                await chunks.put(error)

        async def read() -> bytes:
            if isinstance(chunk := await chunks.get(), Exception):
                raise chunk
            return chunk

        async def finish() -> None:
            await asyncio.wait([pumping])
            await response.aclose()

        def close() -> None:
            pumping.cancel()
            _closing.add(task := pumping.get_loop().create_task(finish()))
            task.add_done_callback(_closing.discard)

        pumping = asyncio.create_task(pump())
        return Reply(_head_of(response), read, close)

    def explain(self, error: Exception) -> str | None:
        if isinstance(error, self.library.ConnectError | self.library.ConnectTimeout):
            return "could not be reached"
        if isinstance(error, self.library.TimeoutException):
            return "timed out"
        return "dropped the connection" if isinstance(error, self.library.RequestError) else None

    async def close(self) -> None:
        """The transport is its owner's to close."""

    def _request(self, method: str, path: str, headers: Headers, body: object) -> Any:
        # A pooled connection that the runtime has just closed would fail a good request.
        headers = [*(pair for pair in headers if pair[0].lower() != "host"), ("Connection", "close")]
        if isinstance(body, list):
            body = as_bytes(body)
        return self.library.Request(
            method, self.root + path, headers=headers, content=body, extensions=dict(self.extensions)
        )


def _head_of(response: Any) -> Head:
    return Head(response.status_code, response.headers.multi_items())
