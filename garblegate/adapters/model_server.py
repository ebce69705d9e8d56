"""OpenVINO Model Server."""

import math

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime, turns_of
from garblegate.steps import Steps, computed
from garblegate.wire import CHAT, COMPLETIONS, RESPONSES
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, has_spans, joined, objects_in, texts_in


class ModelServer(Runtime):
    name = "ovms"
    formats = (CHAT, COMPLETIONS, RESPONSES)
    extensions = ("top_k", "repetition_penalty", "ignore_eos", "chat_template_kwargs")
    ignores = ("logit_bias",)
    serves_in_parallel = True
    default_completion_tokens = math.inf
    uncounted_tokens = 128
    listing_path = "/v3/models"

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        return (yield from client.get("/v2")).get("name") == "OpenVINO Model Server"

    def path_of(self, wire: Format) -> str:
        return wire.paths[0].replace("/v1/", "/v3/")  # older releases have no other root

    def count(self, client: BackendClient, wire: Format, document: Json) -> Steps[float | None]:
        """Of the text alone, without the chat template's tokens. It tells no window, so one must be configured."""
        prompt = (yield from turns_of(wire, document)) or document.get("prompt")
        text = yield from computed(lambda: joined(texts_in(prompt), "\n"), has_spans(document))
        return (yield from client.count_tokens("/v3/tokenize", {"model": document.get("model"), "text": text}))

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json] | None]:
        return {model["id"]: {} for model in objects_in((yield from client.get(self.listing_path)).get("data"))} or None
