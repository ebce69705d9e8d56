"""`garblegate serve`."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

from garblegate.detectors.hooks import plugin_name
from garblegate.errors import GarblegateError
from garblegate.proxy.access import is_loopback
from garblegate.proxy.logs import configure_logging
from garblegate.proxy.server import Server, serving
from garblegate.settings.assembly import Assembly, assemble
from garblegate.settings.schema import Settings
from garblegate.settings.upstreams import open_upstreams
from garblegate.transports.upstream import Upstream

log = logging.getLogger(__name__)

# A thread that reads a large request keeps the event loop waiting this long after each of the loop's system calls.
THREAD_SWITCH_SECONDS = 0.0005


def run(read_settings: Callable[[], Settings]) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda number, _: signals.put_nowait(number))  # loading a model takes a while
    settings = read_settings()
    configure_logging(as_json=settings.server.log_format == "json")
    serve = _serve(assemble(settings), open_upstreams(settings), read_settings, signals)
    gc.freeze()  # all this lasts, and need not be searched for garbage again
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    if sys.platform == "win32":
        asyncio.run(serve)
    else:
        import uvloop

        _allow_many_connections()
        uvloop.run(serve)


async def _serve(
    assembly: Assembly, upstreams: list[Upstream], read_settings: Callable[[], Settings], signals: asyncio.Queue[int]
) -> None:
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with serving(assembly, upstreams) as server:
        _begin(assembly, server.url)
        while await signals.get() != signal.SIGTERM:
            await _reload(server, read_settings)


async def _reload(server: Server, read_settings: Callable[[], Settings]) -> None:
    try:
        assembly = await server.reload(read_settings())
    except Exception as error:
        is_expected = isinstance(error, GarblegateError | OSError)
        log.error("The settings were not reloaded, and the old ones hold. %s", error, exc_info=not is_expected)
        return
    configure_logging(as_json=assembly.settings.server.log_format == "json")
    log.info("The settings were reloaded")
    _begin(assembly, server.url)


def _begin(assembly: Assembly, url: str) -> None:
    _summarise(assembly, url)
    if assembly.reference:
        assembly.reference.load_in_background()


def _summarise(assembly: Assembly, url: str) -> None:
    policy, server = assembly.policy, assembly.settings.server
    log.info("garblegate %s is listening on %s, in %s mode", version("garblegate"), url, policy.mode)
    log.info("Back ends: %s", ", then ".join(backend.name for backend in assembly.backends))
    log.info("Detectors: %s", ", ".join(map(plugin_name, policy.plugins.detectors)) or "none")
    locked = not is_loopback(server.host) and server.token is None
    log.info("Dashboard: %s/garblegate/%s", url, " (closed until a token is set in [server])" if locked else "")
    if not is_loopback(server.host) and not server.client_keys and any(one.credentials for one in assembly.backends):
        log.warning("Off loopback, no back end's api_key is used until client_keys is set in [server]")


def _allow_many_connections() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
