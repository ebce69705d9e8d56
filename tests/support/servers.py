"""Servers on loopback: mock back ends, and the proxy in front of them."""

import asyncio
import socket
from contextlib import asynccontextmanager

from aiohttp import web

from garblegate.proxy.server import serving
from garblegate.settings.assembly import assemble
from garblegate.settings.schema import Settings
from garblegate.settings.upstreams import open_upstreams


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@asynccontextmanager
async def mock(handler):
    runner = web.ServerRunner(
        web.Server(handler, handler_cancellation=True, auto_decompress=False), shutdown_timeout=0.1
    )
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class Streaming:
    """A back end that sends the same frames to every request, and with `hang` never ends."""

    def __init__(self, frames, hang=False, content_type="text/event-stream"):
        self.frames, self.hang, self.content_type = frames, hang, content_type
        self.requests = []
        self.asked = asyncio.Event()
        self.stopped = asyncio.Event()

    async def __call__(self, request):
        if request.method == "GET":
            return web.Response(status=404)
        if request.method == "POST" and not request.body_exists:
            return web.json_response({"error": "The body is empty."}, status=400)
        self.requests.append((request, await request.content.read()))
        self.asked.set()
        response = web.StreamResponse(headers={"Content-Type": self.content_type})
        try:
            await response.prepare(request)
            for frame in self.frames:
                await response.write(frame)
            if self.hang:
                await asyncio.Event().wait()
        except ConnectionError:
            pass
        finally:
            self.stopped.set()
        return response


@asynccontextmanager
async def proxy(*backends, outcomes=None, reference=False, server=None, disable=(), models=None, **policy):
    """Each back end is a URL, or its settings."""
    settings = Settings(
        server={"port": 0, "shutdown_timeout": 1, **(server or {})},
        backends=[
            {"name": f"b{n}", **(one if isinstance(one, dict) else {"url": one})} for n, one in enumerate(backends)
        ],
        detectors={"reference": reference, "disable": disable},
        models=models or {},
        policy={"health_checks": False, **policy},
    )
    report = (outcomes if outcomes is not None else []).append
    async with serving(assemble(settings), open_upstreams(settings), report) as running:
        yield running.url
