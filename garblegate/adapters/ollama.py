"""Ollama."""

from garblegate.adapters.runtime import Runtime
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire import CHAT, OLLAMA_CHAT, OLLAMA_GENERATE
from garblegate.wire.base import Format
from garblegate.wire.documents import Json


class Ollama(Runtime):
    name = "ollama"
    formats = (*Runtime.formats, OLLAMA_CHAT, OLLAMA_GENERATE)
    ignores = ("n", "logit_bias", "tool_choice", "echo", "best_of")

    @classmethod
    def is_behind(cls, link: Link, listing: Json) -> Steps[bool]:
        return "version" in (yield from link.get("/api/version"))

    def adapt(self, wire: Format, document: Json) -> Json:
        if wire is CHAT and document.get("max_completion_tokens"):  # it knows only the older name
            document = {**document, "max_tokens": document["max_completion_tokens"]}
        return super().adapt(wire, document)
