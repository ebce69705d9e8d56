"""Starts and stops the proxy."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from garblegate.assembly import Assembly
from garblegate.drivers.upstream import Upstream
from garblegate.errors import SetupError
from garblegate.guard.outcome import Outcome
from garblegate.proxy.app import Proxy
from garblegate.proxy.logs import OutcomeLog, log_outcome
from garblegate.proxy.memory import keep_tidy
from garblegate.proxy.shared_health import SharedHealth

log = logging.getLogger(__name__)
http_log = logging.getLogger(f"{__name__}.http")

HEADER_LIMITS: dict[str, Any] = {"max_line_size": 16384, "max_field_size": 32768, "max_headers": 128}


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with a traceback that quotes its headers, credentials and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


http_log.addFilter(_is_our_fault)


@asynccontextmanager
async def serving(
    assembly: Assembly, upstreams: Sequence[Upstream], report: Callable[[Outcome], None] = log_outcome
) -> AsyncIterator[str]:
    """Runs the proxy, and gives its URL. `upstreams` are the policy's back ends, in the same order."""
    settings, backends = assembly.settings.server, assembly.policy.backends
    proxy = Proxy(assembly, {backend.name: upstream for backend, upstream in zip(backends, upstreams, strict=True)})
    proxy.listeners.append(report)
    # Cancellation is how a client that leaves stops the generation.
    server = web.Server(
        proxy.handle,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        logger=http_log,
        **HEADER_LIMITS,
    )
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    async with AsyncExitStack() as stack:
        for upstream in upstreams:
            stack.push_async_callback(upstream.close)
        if settings.outcome_log:
            stack.callback((outcome_log := OutcomeLog(settings.outcome_log)).close)
            proxy.listeners.append(outcome_log.write)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = await _listen(runner, settings.host, settings.port)
        if settings.shared_health:
            _keep_running(stack, SharedHealth(settings.shared_health.get_secret_value(), backends).keep_in_step())
        _keep_running(stack, keep_tidy(proxy))
        for backend in backends:
            _keep_running(stack, proxy.keep_tending(backend))
        yield str(URL.build(scheme="http", host=settings.host, port=runner.addresses[0][1]))
        await _drain(proxy, site, settings.shutdown_timeout)


async def _listen(runner: web.BaseRunner, host: str, port: int) -> web.BaseSite:
    site = web.TCPSite(runner, host, port, backlog=2048)
    try:
        await site.start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from None
    return site


async def _drain(proxy: Proxy, site: web.BaseSite, seconds: float) -> None:
    proxy.console.draining = True
    await site.stop()
    if proxy.running:
        log.info("Stopping. %d requests have up to %g seconds to finish", proxy.running, seconds)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while await asyncio.sleep(0.05, True) and proxy.running:  # first, time for those just accepted to begin
                pass


def _keep_running(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)
