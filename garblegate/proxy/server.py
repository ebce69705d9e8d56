"""Starts and stops the proxy."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from garblegate.config import ServerSettings
from garblegate.drivers.upstream import Upstream
from garblegate.errors import SetupError
from garblegate.guard.outcome import Outcome
from garblegate.guard.policy import Policy
from garblegate.proxy.app import Proxy

log = logging.getLogger(__name__)
http_log = logging.getLogger(f"{__name__}.http")

HEADER_LIMITS: dict[str, Any] = {"max_line_size": 16384, "max_field_size": 32768, "max_headers": 128}


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with a traceback that quotes its headers, credentials and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


http_log.addFilter(_is_our_fault)


def log_outcome(outcome: Outcome) -> None:
    story = "; ".join(f"{a.backend} {a.outcome}" + (f" ({a.reason})" if a.reason else "") for a in outcome.attempts)
    if outcome.verdict and outcome.mode == "observe":
        story += f"; it would have been cut ({outcome.verdict.code})"
    level = logging.DEBUG if outcome.result in ("served", "abandoned") and not outcome.verdict else logging.WARNING
    log.log(level, "Request %s %s: %s", outcome.id, outcome.result, story)


@asynccontextmanager
async def serving(
    policy: Policy,
    upstreams: Sequence[Upstream],
    settings: ServerSettings,
    report: Callable[[Outcome], None] = log_outcome,
) -> AsyncIterator[str]:
    """Runs the proxy, and gives its URL. `upstreams` are the policy's back ends, in the same order."""
    by_name = {backend.name: upstream for backend, upstream in zip(policy.backends, upstreams, strict=True)}
    proxy = Proxy(policy, by_name, settings, report)
    host, port = settings.host, settings.port
    # Cancellation is how a client that leaves stops the generation.
    server = web.Server(
        proxy.handle,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        logger=http_log,
        **HEADER_LIMITS,
    )
    runner = web.ServerRunner(server, shutdown_timeout=2)
    async with AsyncExitStack() as stack:
        for upstream in upstreams:
            stack.push_async_callback(upstream.close)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SetupError(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from None
        for backend in policy.backends:
            stack.push_async_callback(_stop, asyncio.create_task(proxy.keep_tending(backend)))
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
