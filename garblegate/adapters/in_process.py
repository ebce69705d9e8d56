"""Models in this process, which answer in the bytes of a server so that the core need not know the difference."""

import math

from garblegate.adapters.runtime import Repair, Runtime
from garblegate.wire import CHAT
from garblegate.wire.base import Format
from garblegate.wire.documents import Json


class EmbeddedModel(Runtime):
    """A model that the proxy runs. It refuses what it cannot do, and keeps to its window by itself."""

    name = "embedded"
    formats = (CHAT,)
    extensions = (
        *("top_k", "min_p", "typical_p", "repeat_penalty", "repetition_penalty"),
        *("grammar", "json_schema", "n_predict"),
    )
    streams_like_whole = True
    serves_in_parallel = True  # requests wait their turn


class CallersLlama(Runtime):
    """A llama-cpp-python `Llama` that the caller's own program holds."""

    streams_like_whole = True
    default_completion_tokens = math.inf  # the library's own default is always stated

    def with_repair(self, wire: Format, document: Json, repair: Repair) -> Json:
        return {**document, "cache_prompt": False}
