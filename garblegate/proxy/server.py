"""Starts and stops the proxy."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from yarl import URL

from garblegate.adapters.upstream import Upstream
from garblegate.errors import SetupError
from garblegate.guard.outcome import Outcome
from garblegate.guard.policy import Policy
from garblegate.proxy.app import Proxy

log = logging.getLogger(__name__)


def log_outcome(outcome: Outcome) -> None:
    story = "; ".join(f"{a.backend} {a.outcome}" + (f" ({a.reason})" if a.reason else "") for a in outcome.attempts)
    level = logging.DEBUG if outcome.result in ("served", "abandoned") else logging.WARNING
    log.log(level, "Request %s %s: %s", outcome.id, outcome.result, story)


@asynccontextmanager
async def serving(
    policy: Policy,
    upstreams: Sequence[Upstream],
    host: str = "127.0.0.1",
    port: int = 0,
    report: Callable[[Outcome], None] = log_outcome,
) -> AsyncIterator[str]:
    """Runs the proxy, and gives its URL. `upstreams` are the policy's back ends, in the same order."""
    by_name = {backend.name: upstream for backend, upstream in zip(policy.backends, upstreams, strict=True)}
    handle = Proxy(policy, by_name, report).handle
    # Cancellation is how a client that leaves stops the generation.
    server = web.Server(handle, handler_cancellation=True, auto_decompress=False, access_log=None)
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
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
