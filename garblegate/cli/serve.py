"""`garblegate serve`."""

import asyncio
import logging
import signal
import sys

from garblegate.adapters.remote import Remote
from garblegate.adapters.upstream import Upstream
from garblegate.detectors.hooks import load_panel
from garblegate.errors import SetupError
from garblegate.guard.policy import Backend, Policy
from garblegate.proxy.server import serving
from garblegate.reference import Reference

log = logging.getLogger(__name__)


def run(
    upstream: str | None,
    fallbacks: list[str],
    model: str | None,
    host: str,
    port: int,
    reference_model: str | None,
    sensitivity: float,
) -> None:
    if (upstream is None) == (model is None):
        raise SetupError("Give either --upstream URL or --model NAME.")
    upstreams: list[Upstream] = [Remote(url) for url in fallbacks]
    upstreams.insert(0, embed(model) if model is not None else Remote(upstream or ""))
    reference = Reference(reference_model) if reference_model else None
    policy = Policy([Backend(upstream.name) for upstream in upstreams], load_panel(reference, sensitivity))
    if reference:
        reference.load_in_background()
    if sys.platform == "win32":
        asyncio.run(_serve(policy, upstreams, host, port))
    else:
        import uvloop

        uvloop.run(_serve(policy, upstreams, host, port))


def embed(model: str, fault: str | None = None) -> Upstream:
    from garblegate.adapters.embedded import Embedded
    from garblegate.adapters.openvino import OpenVinoModel
    from garblegate.models.openvino import openvino_folder

    return Embedded(OpenVinoModel(model, openvino_folder(model, fault)))


async def _serve(policy: Policy, upstreams: list[Upstream], host: str, port: int) -> None:
    stop = asyncio.Event()
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with serving(policy, upstreams, host, port) as url:
        log.info("Listening on %s, in front of %s", url, ", then ".join(backend.name for backend in policy.backends))
        await stop.wait()
