"""llama-cpp-python's server."""

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime, Window, is_owned_by
from garblegate.steps import Steps, at_once
from garblegate.wire import CHAT, COMPLETIONS
from garblegate.wire.documents import Json


class LlamaCppServer(Runtime):
    name = "llama-cpp-python"
    formats = (CHAT, COMPLETIONS)
    extensions = ("top_k", "min_p", "repeat_penalty", "grammar", "min_tokens")
    ignores = ("n",)
    knows_max_completion_tokens = False
    hides_overflow = True
    harmless_path = "/openapi.json"

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        return at_once(is_owned_by(listing, "me"))

    def window(self, client: BackendClient, model: str) -> Steps[Window]:
        return at_once(Window())
