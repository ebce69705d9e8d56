"""`garblegate serve`."""

import asyncio
import logging
import signal
import sys

from garblegate.adapters.hosting import open_upstreams
from garblegate.assembly import Assembly, assemble
from garblegate.config import Settings
from garblegate.errors import SetupError
from garblegate.proxy.server import serving

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    if not settings.backends:
        raise SetupError("Give either --upstream URL or --model NAME, or a --config file with [[backends]].")
    if sys.platform == "win32":
        asyncio.run(_serve(assemble(settings)))
    else:
        import uvloop

        uvloop.run(_serve(assemble(settings)))


async def _serve(assembly: Assembly) -> None:
    policy, upstreams = assembly.policy, open_upstreams(assembly.settings)
    stop = asyncio.Event()
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with serving(policy, upstreams, assembly.settings.server) as url:
        log.info("Listening on %s, in front of %s", url, ", then ".join(backend.name for backend in policy.backends))
        if assembly.reference:
            assembly.reference.load_in_background()
        await stop.wait()
