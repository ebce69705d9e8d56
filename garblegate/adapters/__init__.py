"""Each runtime's dialect, one a file: how to recognise it, measure a prompt for it, prefill, and repair it. No I/O.

`runtime.py` has the base class, whose defaults describe a plain OpenAI-compatible server. An adapter asks its runtime
questions through a `BackendClient`, and remembers nothing about health or windows. That is for `backends/`.
"""

from garblegate.adapters.kobold import KoboldCpp
from garblegate.adapters.llama_cpp_server import LlamaCppServer
from garblegate.adapters.llama_server import LlamaServer
from garblegate.adapters.llama_swap import LlamaSwap
from garblegate.adapters.lm_studio import LmStudio
from garblegate.adapters.model_server import ModelServer
from garblegate.adapters.ollama import Ollama
from garblegate.adapters.runtime import Runtime
from garblegate.adapters.vllm import Vllm

RUNTIMES: dict[str, type[Runtime]] = {
    runtime.name: runtime
    for runtime in (LlamaServer, LlamaCppServer, Vllm, KoboldCpp, LlamaSwap, Ollama, LmStudio, ModelServer, Runtime)
}
"""In the order in which they are tried, when a back end is recognised. Those that imitate Ollama come before it."""
