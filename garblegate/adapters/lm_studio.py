"""LM Studio."""

import math

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime, Window, size_in
from garblegate.steps import Steps
from garblegate.wire.documents import Json, objects_in


class LmStudio(Runtime):
    name = "lm-studio"
    extensions = ("top_k", "repeat_penalty")
    ignores = ("n",)
    serves_in_parallel = True
    default_completion_tokens = math.inf
    knows_max_completion_tokens = False
    hides_overflow = True

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        return bool((yield from _models(client)))

    def window(self, client: BackendClient, model: str) -> Steps[Window]:
        for listed in (yield from _models(client)):
            instances = list(objects_in(listed["loaded_instances"]))
            named = [instance for instance in instances if instance.get("id") == model]
            if named or listed.get("key") == model:
                config = next(iter(named or instances), {}).get("config")
                return Window(size_in(config, "context_length"), size_in(listed, "max_context_length"))
        return Window()

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json] | None]:
        models = [model for model in (yield from _models(client)) if model.get("type") == "llm"]
        return {instance["id"]: {} for model in models for instance in objects_in(model["loaded_instances"])}


def _models(client: BackendClient) -> Steps[list[Json]]:
    listing = yield from client.get("/api/v1/models")
    return [model for model in objects_in(listing.get("models")) if "loaded_instances" in model]
