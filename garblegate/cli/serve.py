"""`garblegate serve`."""

import asyncio
import gc
import logging
import signal
import sys
from contextlib import suppress
from importlib.metadata import version

from garblegate.adapters.hosting import open_upstreams
from garblegate.assembly import Assembly, assemble
from garblegate.config import Settings
from garblegate.detectors.hooks import plugin_name
from garblegate.drivers.upstream import Upstream
from garblegate.errors import SetupError
from garblegate.proxy.console import is_loopback
from garblegate.proxy.logs import configure_logging
from garblegate.proxy.server import serving

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    if not settings.backends:
        raise SetupError("Give either --upstream URL or --model NAME, or a --config file with [[backends]].")
    configure_logging(as_json=settings.server.log_format == "json")
    assembly, upstreams = assemble(settings), open_upstreams(settings)
    gc.freeze()  # all this lasts, and need not be searched for garbage again
    if sys.platform == "win32":
        asyncio.run(_serve(assembly, upstreams))
    else:
        import uvloop

        _allow_many_connections()
        uvloop.run(_serve(assembly, upstreams))


async def _serve(assembly: Assembly, upstreams: list[Upstream]) -> None:
    stop = asyncio.Event()
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with serving(assembly, upstreams) as url:
        _summarise(assembly, url)
        if assembly.reference:
            assembly.reference.load_in_background()
        await stop.wait()


def _summarise(assembly: Assembly, url: str) -> None:
    policy, server = assembly.policy, assembly.settings.server
    log.info("garblegate %s is listening on %s, in %s mode", version("garblegate"), url, policy.mode)
    log.info("Back ends: %s", ", then ".join(backend.name for backend in policy.backends))
    log.info("Detectors: %s", ", ".join(map(plugin_name, policy.panel.factories)) or "none")
    locked = not is_loopback(server.host) and server.token is None
    log.info("Dashboard: %s/garblegate/%s", url, " (closed until a token is set in [server])" * locked)


def _allow_many_connections() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
