"""Routes each request: guarded if it generates text, passed through if not."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress

from aiohttp import web

from garblegate.assembly import Assembly
from garblegate.drivers.asynchronous import Driver
from garblegate.drivers.jobs import Jobs
from garblegate.drivers.upstream import Call, Upstream
from garblegate.errors import GarblegateError, InvalidRequest, UpstreamUnavailable
from garblegate.guard.backend import Backend
from garblegate.guard.exchange import Exchange
from garblegate.guard.headers import end_to_end, is_foreign_page, with_credentials
from garblegate.guard.health import LONGEST_BACK_OFF
from garblegate.guard.messages import Do, Head
from garblegate.guard.outcome import Outcome
from garblegate.guard.upkeep import needs_tending, tend
from garblegate.proxy.access import check_target
from garblegate.proxy.body import read_body
from garblegate.proxy.console import Console
from garblegate.proxy.history import History
from garblegate.proxy.metrics import Metrics
from garblegate.wire import format_of
from garblegate.wire.base import Format
from garblegate.wire.documents import JSON_TYPE, dump

log = logging.getLogger(__name__)

Parts = AsyncGenerator[Head | bytes | Do]


class Proxy:
    def __init__(self, assembly: Assembly, upstreams: Mapping[str, Upstream]) -> None:
        self._policy = assembly.policy
        self._server = assembly.settings.server
        self._upstreams = upstreams
        self._jobs = Jobs()
        history, metrics = History(), Metrics(self._policy, self._jobs)
        self.console = Console(assembly, history, metrics)
        self.listeners: list[Callable[[Outcome], None]] = [history.record, metrics.record]
        self.running = 0
        self.most_running = 0

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        runtime = self._policy.backends[0].runtime
        may_be_llama_server = not runtime or runtime.name == "llama-server"
        wire = format_of(request.path, may_be_llama_server) if request.method == "POST" else None
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            if request.path in ("/garblegate/live", "/garblegate/ready"):  # a balancer may call these by any name
                return self.console.handle(request)
            check_target(request, self._server.allowed_hosts)
            if not wire and request.path.split("/")[1] == "garblegate":
                return self.console.handle(request)
            if self._policy.backends[0].in_process and is_foreign_page(list(request.headers.items()), self._policy):
                raise InvalidRequest("origin_not_allowed", "To call from this page, add it to allowed_origins.", 403)
            if request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            return await (self._guard(request, wire) if wire else _respond(request, self._pass_through(request)))
        except GarblegateError as error:
            return self._refuse(error, wire)
        finally:
            self.running -= 1

    async def keep_tending(self, backend: Backend) -> None:
        while True:
            try:
                if needs_tending(backend, self._policy):
                    await Driver(tend(backend, self._policy), self._upstreams, self._jobs).complete()
            except Exception:
                log.exception("The check of %s failed", backend.name)
                await asyncio.sleep(LONGEST_BACK_OFF)
            await asyncio.sleep(0.25)

    def _report(self, outcome: Outcome) -> None:
        for listener in self.listeners:
            listener(outcome)

    def _refuse(self, error: GarblegateError, wire: Format | None) -> web.Response:
        headers = {"WWW-Authenticate": 'Basic realm="garblegate"'} if error.status == 401 else {}
        if wire:
            self._report(outcome := Outcome(result="refused", format=wire.name))
            headers["x-garblegate-request-id"] = outcome.id
        document = wire.error_body(error) if wire else {"error": error.as_json()}
        return web.Response(status=error.status, body=dump(document), content_type=JSON_TYPE, headers=headers)

    async def _guard(self, request: web.BaseRequest, wire: Format) -> web.StreamResponse:
        headers, body = list(request.headers.items()), await read_body(request)
        exchange = Exchange(wire.read_request(request.rel_url.raw_path_qs, headers, body), self._policy)
        try:
            return await _respond(request, Driver(exchange.run(), self._upstreams, self._jobs).run())
        finally:
            self._report(exchange.outcome)

    async def _pass_through(self, request: web.BaseRequest) -> Parts:
        backend = self._policy.backends[0]
        name, headers = backend.name, with_credentials(end_to_end(list(request.headers.items())), backend, self._policy)
        body = request.content.iter_any() if request.body_exists else None
        try:
            call = Call(request.method, request.rel_url.raw_path_qs, headers, body, decompress=False)
            reply = await self._upstreams[name].open(call)
        except Exception as error:
            if reason := self._upstreams[name].explain(error):
                raise UpstreamUnavailable(f"The back end {name} {reason}.") from None
            raise
        try:
            yield Head(reply.head.status, end_to_end(reply.head.headers))
            while data := await reply.read():
                yield data
        except Exception:
            yield Do.BREAK
        finally:
            reply.close()


async def _respond(request: web.BaseRequest, parts: Parts) -> web.StreamResponse:
    response = web.StreamResponse()
    async with aclosing(parts):
        with suppress(ConnectionError):  # the client has left
            async for part in parts:
                if isinstance(part, bytes):
                    await response.write(part)
                elif isinstance(part, Head):
                    response.set_status(part.status)
                    response.headers.extend(part.headers)
                    await response.prepare(request)
                elif request.transport:
                    request.transport.close()
            await response.write_eof()  # so that the client does not wait for our bookkeeping
    return response
