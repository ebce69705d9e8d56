"""OpenVINO Model Server."""

from garblegate.adapters.runtime import Runtime
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire import CHAT, COMPLETIONS, RESPONSES
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, objects_in, text_of


class ModelServer(Runtime):
    name = "ovms"
    formats = (CHAT, COMPLETIONS, RESPONSES)
    extensions = ("top_k", "repetition_penalty", "ignore_eos", "chat_template_kwargs")
    ignores = ("logit_bias",)
    serves_in_parallel = True

    def is_behind(self, link: Link, listing: Json) -> Steps[bool]:
        return (yield from link.get("/v2")).get("name") == "OpenVINO Model Server"

    def path_of(self, wire: Format) -> str:
        return wire.paths[0].replace("/v1/", "/v3/")  # older releases have no other root

    def count(self, link: Link, wire: Format, document: Json) -> Steps[float | None]:
        """Of the text alone, without the chat template's few tokens. It tells no window, so one must be configured."""
        text = text_of(wire.turns(document) or document.get("prompt"))
        reply = yield from link.post("/v3/tokenize", {"model": document.get("model"), "text": text})
        return len(reply.json.get("tokens", ())) or None

    def loaded_models(self, link: Link) -> Steps[dict[str, Json] | None]:
        return {model["id"]: {} for model in objects_in((yield from link.get("/v3/models")).get("data"))} or None
