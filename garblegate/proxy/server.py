"""Starts, reloads and stops the proxy."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from garblegate.errors import SetupError
from garblegate.exchange.outcome import Outcome
from garblegate.proxy.app import Proxy
from garblegate.proxy.deployment import Deployment
from garblegate.proxy.logs import OutcomeLog, log_outcome
from garblegate.proxy.memory import keep_tidy
from garblegate.proxy.shared_health import SharedHealth
from garblegate.settings.assembly import Assembly
from garblegate.settings.schema import Settings
from garblegate.transports.upstream import Upstream

log = logging.getLogger(__name__)
http_log = logging.getLogger(f"{__name__}.http")

POLL_SECONDS = 0.05
HEADER_LIMITS: dict[str, Any] = {"max_line_size": 16384, "max_field_size": 32768, "max_headers": 128}


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with a traceback that quotes its headers, credentials and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


http_log.addFilter(_is_our_fault)


class Server:
    """The proxy, and the work that goes on beside it under its present settings."""

    def __init__(self, proxy: Proxy, stack: AsyncExitStack) -> None:
        self.url = ""
        self._proxy = proxy
        self._stack = stack
        self._deployments = [proxy.deployment]
        self._upkeep = AsyncExitStack()
        self._outcome_log: OutcomeLog | None = None
        proxy.listeners.append(self._log_outcome)

    async def reload(self, settings: Settings) -> Assembly:
        """Running requests keep the old settings. So do new ones, if this raises."""
        old = self._proxy.deployment
        if (settings.server.host, settings.server.port) != (old.server.host, old.server.port):
            raise SetupError("A new host or port takes a restart.")
        new = await asyncio.to_thread(old.reloaded, settings)  # it may load a model
        self._deployments.append(new)
        await self.deploy(new)
        _keep_running(self._stack, self._retire(old))
        return new.assembly

    async def deploy(self, deployment: Deployment) -> None:
        server, backends = deployment.server, deployment.assembly.backends
        shared = server.shared_health and SharedHealth(server.shared_health.get_secret_value(), backends)
        outcome_log = OutcomeLog(server.outcome_log) if server.outcome_log else None
        await self._upkeep.aclose()  # nothing can fail from here on
        self._proxy.switch_to(deployment)
        self._outcome_log = outcome_log
        if outcome_log:
            self._upkeep.callback(outcome_log.close)
        if shared:
            _keep_running(self._upkeep, shared.keep_in_step())
        _keep_running(self._upkeep, self._proxy.keep_up_backends())

    async def close(self) -> None:
        await self._upkeep.aclose()
        for upstream in _upstreams_of(self._deployments):
            await upstream.close()

    def _log_outcome(self, outcome: Outcome) -> None:
        if self._outcome_log:
            self._outcome_log.write(outcome)

    async def _retire(self, old: Deployment) -> None:
        while old.running:  # noqa: ASYNC110
            await asyncio.sleep(1)
        self._deployments.remove(old)
        for upstream in _upstreams_of([old]) - _upstreams_of(self._deployments):
            await upstream.close()


def _upstreams_of(deployments: list[Deployment]) -> set[Upstream]:
    return {upstream for deployment in deployments for upstream in deployment.upstreams.values()}


@asynccontextmanager
async def serving(
    assembly: Assembly, upstreams: Sequence[Upstream], report: Callable[[Outcome], None] = log_outcome
) -> AsyncIterator[Server]:
    """Runs the proxy. `upstreams` are the assembly's back ends, in the same order."""
    settings, proxy = assembly.settings.server, Proxy(Deployment(assembly, upstreams), report)
    # Cancellation is how a client that leaves stops the generation.
    http = web.Server(
        proxy.handle,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        logger=http_log,
        **HEADER_LIMITS,
    )
    runner = web.ServerRunner(http, shutdown_timeout=0.1)
    async with AsyncExitStack() as stack:
        server = Server(proxy, stack)
        stack.push_async_callback(server.close)
        await server.deploy(proxy.deployment)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = await _listen(runner, settings.host, settings.port)
        server.url = str(URL.build(scheme="http", host=settings.host, port=runner.addresses[0][1]))
        _keep_running(stack, keep_tidy(proxy))
        yield server
        await _drain(proxy, site, proxy.deployment.server.shutdown_timeout)


async def _listen(runner: web.BaseRunner, host: str, port: int) -> web.BaseSite:
    site = web.TCPSite(runner, host, port, backlog=2048)
    try:
        await site.start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from None
    return site


async def _drain(proxy: Proxy, site: web.BaseSite, seconds: float) -> None:
    proxy.own_routes.draining = True
    await site.stop()
    if proxy.running:
        log.info("Stopping. %d requests have up to %g seconds to finish", proxy.running, seconds)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await asyncio.sleep(POLL_SECONDS)  # time for those just accepted to begin
            while proxy.running:  # noqa: ASYNC110
                await asyncio.sleep(POLL_SECONDS)


def _keep_running(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)
