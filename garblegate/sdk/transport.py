"""An HTTP transport that guards what an SDK sends through it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from functools import cache
from typing import TYPE_CHECKING, Any, Self, Unpack

from garblegate.backends.backend import Backend
from garblegate.errors import GarblegateError
from garblegate.exchange.planner import Planner
from garblegate.exchange.router import Router
from garblegate.sdk.iterators import report
from garblegate.sdk.options import Fallbacks, Options
from garblegate.steps import Do, Head
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.background import UpkeepTasks, start_on_threads
from garblegate.transports.blocking import drive
from garblegate.transports.httpx_upstream import HttpxUpstream, library_of
from garblegate.transports.jobs import JobPool
from garblegate.wire import FORMATS, format_of
from garblegate.wire.request import read_request

if TYPE_CHECKING:
    AnyTransport = Any  # it stands in for the sync and async transports of two libraries
else:
    AnyTransport = object

BROKEN = "garblegate ended the stream with an error"
# A base URL can have a path of its own, so a route is known by its end. Some begin like others' ends.
ROUTES = sorted(FORMATS, key=len, reverse=True)


class Transport(AnyTransport):  # type: ignore[misc]
    """For `httpx` and `httpx2`, sync and async. The first back end is wherever the client sends its request."""

    def __init__(self, inner: Any = None, **options: Unpack[Options]) -> None:
        """`inner` is the transport that reaches the first back end, if not the library's default."""
        self.inner = inner
        self._fallbacks = Fallbacks(options)
        self._routers: dict[tuple[str, bool], Router] = {}
        self._own: dict[Any, Any] = {}
        self._jobs = JobPool()
        self._upkeep = UpkeepTasks(self._jobs)

    def handle_request(self, request: Any) -> Any:
        library = library_of(request)
        own = self._own_transport(library.HTTPTransport)
        if not (route := _route_of(request)):
            return (self.inner or own).handle_request(request)
        request.read()
        try:
            planner, router, upstreams = self._begin(request, route, own, blocking=True)
        except GarblegateError as error:
            return library.Response(error.status, json=FORMATS[route].error_body(error))
        streams = {name: upstream.stream for name, upstream in upstreams.items()}

        def parts() -> Generator[Head | bytes | Do]:
            try:
                yield from drive(planner.run(), streams)
            finally:
                report(planner.outcome(), self._fallbacks.on_outcome)
                start_on_threads(router.due_upkeep(), streams)

        head: Any = next(running := parts())
        return library.Response(head.status, headers=head.headers, stream=_bodies(library)[0](running))

    async def handle_async_request(self, request: Any) -> Any:
        library = library_of(request)
        kind = library.AsyncHTTPTransport
        own = self._own.get(kind) or await asyncio.to_thread(self._own_transport, kind)  # it reads certificates
        if not (route := _route_of(request)):
            return await (self.inner or own).handle_async_request(request)
        await request.aread()
        try:
            planner, router, upstreams = self._begin(request, route, own, blocking=False)
        except GarblegateError as error:
            return library.Response(error.status, json=FORMATS[route].error_body(error))

        self._upkeep.start(router.due_upkeep(), upstreams)

        async def parts() -> AsyncGenerator[Head | bytes | Do]:
            try:
                async with aclosing(AsyncDriver(planner.run(), upstreams, self._jobs).run()) as driven:
                    async for part in driven:
                        yield part
            finally:
                report(planner.outcome(), self._fallbacks.on_outcome)

        head: Any = await anext(running := parts())
        return library.Response(head.status, headers=head.headers, stream=_bodies(library)[1](running))

    def close(self) -> None:
        for transport in (self.inner, *self._own.values()):
            if hasattr(transport, "close"):
                transport.close()

    async def aclose(self) -> None:
        self._upkeep.cancel()
        for transport in (self.inner, *self._own.values()):
            if hasattr(transport, "aclose"):
                await transport.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _own_transport(self, kind: Any) -> Any:
        return self._own.get(kind) or self._own.setdefault(kind, kind())

    def _begin(
        self, request: Any, route: str, own: Any, blocking: bool
    ) -> tuple[Planner, Router, dict[str, HttpxUpstream]]:
        url, library = request.url, library_of(request)
        address = url.netloc.decode() + url.raw_path.decode().partition("?")[0].removesuffix(route)
        root = f"{url.scheme}://{address}"
        if (root, blocking) not in self._routers:
            self._routers[root, blocking] = self._fallbacks.router_for(Backend(address), waits_for_model=blocking)
        router = self._routers[root, blocking]
        timeouts, patience = {"timeout": request.extensions.get("timeout", {})}, router.policy.patience
        upstreams = {
            name: HttpxUpstream(library, own, fallback, timeouts, patience)
            for name, fallback in self._fallbacks.roots.items()
        }
        upstreams[router.default.name] = HttpxUpstream(library, self.inner or own, root, request.extensions, patience)
        path = f"{route}?{url.query.decode()}" if url.query else route
        wire = format_of(route, may_be_llama_server=False) or FORMATS[route]
        asked = read_request(wire, path, request.headers.multi_items(), request.content)
        return Planner(asked, router.route(asked)), router, upstreams


def _route_of(request: Any) -> str | None:
    if request.method != "POST":
        return None
    return next((route for route in ROUTES if request.url.path.endswith(route)), None)


@cache
def _bodies(library: Any) -> tuple[type, type]:
    """Each library wants its own base classes."""

    class Body(library.SyncByteStream):  # type: ignore[misc]
        def __init__(self, parts: Generator[Head | bytes | Do]) -> None:
            self._parts, self.close = parts, parts.close

        def __iter__(self) -> Iterator[bytes]:
            with closing(self._parts):
                yield from map(as_bytes, self._parts)

    class AsyncBody(library.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, parts: AsyncGenerator[Head | bytes | Do]) -> None:
            self._parts, self.aclose = parts, parts.aclose

        async def __aiter__(self) -> AsyncIterator[bytes]:
            async with aclosing(self._parts):
                async for part in self._parts:
                    yield as_bytes(part)

    def as_bytes(part: object) -> bytes:
        if not isinstance(part, bytes):
            raise library.RemoteProtocolError(BROKEN)
        return part

    return Body, AsyncBody
