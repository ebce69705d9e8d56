"""An HTTP transport that guards what an SDK sends through it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from functools import cache
from typing import TYPE_CHECKING, Any, Self, Unpack

from garblegate.drivers.asynchronous import Driver
from garblegate.drivers.blocking import drive
from garblegate.drivers.jobs import Jobs
from garblegate.errors import GarblegateError
from garblegate.guard.backend import Backend
from garblegate.guard.exchange import Exchange
from garblegate.guard.messages import Do, Head
from garblegate.guard.policy import Policy
from garblegate.guard.upkeep import needs_tending, tend
from garblegate.reference.forks import renew_after_fork
from garblegate.sdk.fleet import Fleet, Options
from garblegate.sdk.http import HttpUpstream, library_of
from garblegate.wire import FORMATS, format_of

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
        self._fleet = Fleet(options)
        self._policies: dict[tuple[str, bool], Policy] = {}
        self._own: dict[Any, Any] = {}
        self._jobs = Jobs()
        self._tending: asyncio.Task[None] | None = None
        renew_after_fork(self)

    def after_fork(self) -> None:
        self._tending = None  # the parent's task will never end here

    def handle_request(self, request: Any) -> Any:
        library = library_of(request)
        own = self._own_transport(library.HTTPTransport)
        if not (route := _route_of(request)):
            return (self.inner or own).handle_request(request)
        request.read()
        try:
            exchange, policy, upstreams = self._begin(request, route, own, blocking=True)
        except GarblegateError as error:
            return library.Response(error.status, json=FORMATS[route].error_body(error))
        streams = {name: upstream.stream for name, upstream in upstreams.items()}

        def parts() -> Generator[Head | bytes | Do]:
            try:
                yield from drive(exchange.run(), streams)
            finally:
                self._fleet.report(exchange.outcome)
                self._fleet.tend_in_background(policy, streams)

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
            exchange, policy, upstreams = self._begin(request, route, own, blocking=False)
        except GarblegateError as error:
            return library.Response(error.status, json=FORMATS[route].error_body(error))

        async def tend_all() -> None:
            for backend in due:
                await Driver(tend(backend, policy), upstreams, self._jobs).complete()

        due = [backend for backend in policy.backends if needs_tending(backend, policy)]
        if due and (self._tending is None or self._tending.done()):
            self._tending = asyncio.create_task(tend_all())

        async def parts() -> AsyncGenerator[Head | bytes | Do]:
            try:
                async with aclosing(Driver(exchange.run(), upstreams, self._jobs).run()) as driven:
                    async for part in driven:
                        yield part
            finally:
                self._fleet.report(exchange.outcome)

        head: Any = await anext(running := parts())
        return library.Response(head.status, headers=head.headers, stream=_bodies(library)[1](running))

    def close(self) -> None:
        for transport in (self.inner, *self._own.values()):
            if hasattr(transport, "close"):
                transport.close()

    async def aclose(self) -> None:
        if self._tending:
            self._tending.cancel()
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
    ) -> tuple[Exchange, Policy, dict[str, HttpUpstream]]:
        url, library = request.url, library_of(request)
        address = url.netloc.decode() + url.raw_path.decode().partition("?")[0].removesuffix(route)
        root = f"{url.scheme}://{address}"
        if (root, blocking) not in self._policies:
            self._policies[root, blocking] = self._fleet.policy(Backend(address), waits_for_model=blocking)
        policy, timeouts = self._policies[root, blocking], {"timeout": request.extensions.get("timeout", {})}
        upstreams = {
            name: HttpUpstream(library, own, fallback, timeouts, policy.patience)
            for name, fallback in self._fleet.roots.items()
        }
        upstreams[policy.backends[0].name] = HttpUpstream(
            library, self.inner or own, root, request.extensions, policy.patience
        )
        path = f"{route}?{url.query.decode()}" if url.query else route
        wire = format_of(route, may_be_llama_server=False) or FORMATS[route]
        exchange = Exchange(wire.read_request(path, request.headers.multi_items(), request.content), policy)
        return exchange, policy, upstreams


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
