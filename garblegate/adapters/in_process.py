"""Models in this process, which answer in the bytes of a server so that the core need not know the difference."""

import math

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import NO_PREFILL, REPEAT_PENALTY, Repair, Runtime, stepped
from garblegate.errors import Unfaithful
from garblegate.steps import Steps, at_once
from garblegate.wire import CHAT
from garblegate.wire.base import Format
from garblegate.wire.documents import Json
from garblegate.wire.prompts import Prefill


class InProcessModel(Runtime):
    streams_like_whole = True

    def confirm_prefill(self, client: BackendClient, wire: Format, document: Json, prefill: Prefill) -> Steps[Json]:
        if prefill.thought:  # these engines leave reasoning in the content, so it came from another back end
            raise Unfaithful(NO_PREFILL)
        return at_once({**document, "continue_final_message": True} if wire is CHAT else document)

    def against_repetition(self, wire: Format, tries: int) -> Json:
        return super().against_repetition(wire, tries) | {"repeat_penalty": stepped(REPEAT_PENALTY, tries)}

    def without_thinking(self, wire: Format, document: Json) -> Json:
        return {}


class EmbeddedModel(InProcessModel):
    """A model that the proxy runs. It refuses what it cannot do, and keeps to its window by itself."""

    name = "embedded"
    formats = (CHAT,)
    extensions = (
        *("top_k", "min_p", "typical_p", "repeat_penalty", "repetition_penalty"),
        *("grammar", "json_schema", "n_predict", "continue_final_message"),
    )
    serves_in_parallel = True  # requests wait their turn


class CallersModel(InProcessModel):
    """A `Llama` or an `LLMPipeline` that the caller's own program holds."""

    default_completion_tokens = math.inf  # the library's own default is always stated

    def with_repair(self, wire: Format, document: Json, repair: Repair) -> Json:
        return {**document, "cache_prompt": False}
