"""LM Studio."""

from garblegate.adapters.runtime import Runtime
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire.documents import Json, objects_in


class LmStudio(Runtime):
    name = "lm-studio"
    extensions = ("top_k", "repeat_penalty")
    ignores = ("n",)

    @classmethod
    def is_behind(cls, link: Link, listing: Json) -> Steps[bool]:
        models = objects_in((yield from link.get("/api/v1/models")).get("models"))
        return any("loaded_instances" in model for model in models)
