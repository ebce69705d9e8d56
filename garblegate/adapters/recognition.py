"""Finds out which runtime a back end is."""

from garblegate.adapters.llama_server import LlamaServer
from garblegate.adapters.lm_studio import LmStudio
from garblegate.adapters.model_server import ModelServer
from garblegate.adapters.ollama import Ollama
from garblegate.adapters.runtime import Runtime
from garblegate.adapters.vllm import Vllm
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps

RUNTIMES: dict[str, type[Runtime]] = {
    runtime.name: runtime for runtime in (LlamaServer, Vllm, Ollama, LmStudio, ModelServer, Runtime)
}


def recognise(link: Link) -> Steps[Runtime]:
    backend = link.backend
    if backend.runtime:
        return backend.runtime
    listing = yield from link.call("GET", "/v1/models")
    for runtime in RUNTIMES.values():
        if (yield from runtime.is_behind(link, listing.json)):
            backend.runtime = runtime()
            return backend.runtime
    if listing.head.status in (
        200,
        404,
    ):  # else it is still loading, or wants credentials that a later request may have
        backend.runtime = Runtime()
    return Runtime()
