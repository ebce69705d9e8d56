"""KoboldCpp. It also imitates Ollama's routes, without the fields that garblegate's own questions to Ollama need."""

import math

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime, is_owned_by
from garblegate.steps import Steps, at_once
from garblegate.wire import OLLAMA_CHAT, OLLAMA_GENERATE
from garblegate.wire.documents import Json


class KoboldCpp(Runtime):
    name = "koboldcpp"
    formats = (*Runtime.formats, OLLAMA_CHAT, OLLAMA_GENERATE)
    extensions = ("top_k", "min_p", "grammar")
    ignores = ("n",)
    serves_in_parallel = True  # requests wait their turn
    default_completion_tokens = math.inf

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        return at_once(is_owned_by(listing, "koboldcpp"))
