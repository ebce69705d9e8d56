"""Opens each configured back end: a connection to a server, or a model in this process."""

from typing import TYPE_CHECKING

from garblegate.adapters.remote import Remote
from garblegate.config import BackendSettings, Settings
from garblegate.drivers.upstream import Upstream

if TYPE_CHECKING:
    from garblegate.models.faults import Fault


def open_upstreams(settings: Settings) -> list[Upstream]:
    return [open_upstream(one) for one in settings.backends]


def open_upstream(settings: BackendSettings) -> Upstream:
    return embed(settings) if settings.url is None else Remote(settings.url)


def embed(settings: BackendSettings, fault: "Fault | None" = None) -> Upstream:
    from garblegate.adapters.embedded import Embedded

    name, placing = settings.model or "", (settings.device, settings.fall_back, settings.check)
    window = settings.trained_window
    if settings.engine == "llama-cpp":
        from garblegate.adapters.llama_cpp import LlamaCppModel
        from garblegate.inprocess.llama_model import load_llama
        from garblegate.models.store import as_gguf, locate

        llama = load_llama(str(as_gguf(locate(name), fault)), *placing, **settings.load_options)
        return Embedded(LlamaCppModel(name, llama, window), settings.context_window)

    from garblegate.adapters.openvino import OpenVinoModel
    from garblegate.inprocess.openvino import load_pipeline
    from garblegate.models.openvino import openvino_folder, trained_window

    folder = openvino_folder(name, fault)
    pipeline = load_pipeline(folder, *placing, **settings.load_options)
    return Embedded(OpenVinoModel(name, pipeline, window or trained_window(folder)), settings.context_window)
