"""OpenVINO Model Server."""

from garblegate.adapters.runtime import Runtime
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire import CHAT, COMPLETIONS, RESPONSES
from garblegate.wire.base import Format
from garblegate.wire.documents import Json


class ModelServer(Runtime):
    name = "ovms"
    formats = (CHAT, COMPLETIONS, RESPONSES)
    extensions = ("top_k", "repetition_penalty", "ignore_eos", "chat_template_kwargs")
    ignores = ("logit_bias",)

    @classmethod
    def is_behind(cls, link: Link, listing: Json) -> Steps[bool]:
        return (yield from link.get("/v2")).get("name") == "OpenVINO Model Server"

    def path_of(self, wire: Format) -> str:
        return wire.paths[0].replace("/v1/", "/v3/")  # older releases have no other root
