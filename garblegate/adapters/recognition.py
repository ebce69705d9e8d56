"""Finds out which runtime a back end is."""

import time

from garblegate.adapters.llama_cpp_server import LlamaCppServer
from garblegate.adapters.llama_server import LlamaServer
from garblegate.adapters.lm_studio import LmStudio
from garblegate.adapters.model_server import ModelServer
from garblegate.adapters.ollama import Ollama
from garblegate.adapters.runtime import Runtime
from garblegate.adapters.vllm import Vllm
from garblegate.errors import TimedOut
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps

RUNTIMES: dict[str, type[Runtime]] = {
    runtime.name: runtime for runtime in (LlamaServer, LlamaCppServer, Vllm, Ollama, LmStudio, ModelServer, Runtime)
}


ASK_AGAIN = 5  # seconds


def recognise(link: Link) -> Steps[Runtime]:
    backend = link.backend
    if backend.runtime or time.monotonic() < backend.retry_at:
        return backend.runtime or Runtime()
    try:
        listing = yield from link.call("GET", "/v1/models")
        for kind in RUNTIMES.values():
            if (yield from (runtime := kind()).is_behind(link, listing.json)):
                backend.runtime = runtime
                return runtime
    except TimedOut:
        backend.retry_at = time.monotonic() + ASK_AGAIN  # so that not every request waits for this
        return Runtime()
    if listing.head.status in (200, 404, 405, 501):  # else a later request may have credentials, or find it loaded
        backend.runtime = Runtime()
    return Runtime()
