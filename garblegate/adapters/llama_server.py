"""llama.cpp's server."""

from garblegate.adapters.runtime import EXTENSIONS, Runtime, is_owned_by
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire import LLAMA_COMPLETION, LLAMA_INFILL
from garblegate.wire.documents import Json

VLLM_ONLY = {"repetition_penalty", "structured_outputs", "min_tokens", "stop_token_ids", "truncate_prompt_tokens"}


class LlamaServer(Runtime):
    name = "llama-server"
    formats = (*Runtime.formats, LLAMA_COMPLETION, LLAMA_INFILL)
    extensions = EXTENSIONS - VLLM_ONLY
    ignores = ("suffix", "best_of")

    @classmethod
    def is_behind(cls, link: Link, listing: Json) -> Steps[bool]:
        yield from ()
        return is_owned_by(listing, "llamacpp")
