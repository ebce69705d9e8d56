"""Opens each configured back end: a connection to a server, or a model in this process."""

from typing import TYPE_CHECKING

from garblegate.settings.schema import BackendSettings, Settings
from garblegate.transports.aiohttp_upstream import AiohttpUpstream
from garblegate.transports.upstream import Upstream

if TYPE_CHECKING:
    from garblegate.engines.models.faults import Fault


def open_upstreams(settings: Settings) -> list[Upstream]:
    return [open_upstream(one) for one in settings.backends]


def open_upstream(settings: BackendSettings) -> Upstream:
    return embed(settings) if settings.url is None else AiohttpUpstream(settings.url)


def embed(settings: BackendSettings, fault: "Fault | None" = None) -> Upstream:
    from garblegate.engines.embedded.server import EmbeddedServer

    name, placing = settings.model or "", (settings.device, settings.fall_back, settings.check)
    window = settings.trained_window
    if settings.engine == "llama-cpp":
        from garblegate.engines.embedded.llama_cpp import LlamaCppModel
        from garblegate.engines.llama_cpp import load_llama
        from garblegate.engines.models.store import as_gguf, locate

        llama = load_llama(str(as_gguf(locate(name), fault)), *placing, **settings.load_options)
        return EmbeddedServer(LlamaCppModel(name, llama, window), settings.context_window)

    from garblegate.engines.embedded.openvino import OpenVinoModel
    from garblegate.engines.models.openvino import openvino_folder, trained_window
    from garblegate.engines.openvino import load_pipeline

    folder = openvino_folder(name, fault)
    pipeline = load_pipeline(folder, *placing, **settings.load_options)
    return EmbeddedServer(OpenVinoModel(name, pipeline, window or trained_window(folder)), settings.context_window)
