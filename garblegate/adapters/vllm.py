"""vLLM."""

from garblegate.adapters.llama_server import VLLM_ONLY
from garblegate.adapters.runtime import Runtime, is_owned_by
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire.documents import Json


class Vllm(Runtime):
    name = "vllm"
    extensions = VLLM_ONLY | {"top_k", "min_p", "ignore_eos", "chat_template_kwargs", "continue_final_message"}

    @classmethod
    def is_behind(cls, link: Link, listing: Json) -> Steps[bool]:
        yield from ()
        return is_owned_by(listing, "vllm")
