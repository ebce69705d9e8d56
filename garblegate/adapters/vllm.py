"""vLLM."""

import secrets

from garblegate.adapters.client import BackendClient
from garblegate.adapters.llama_server import VLLM_ONLY
from garblegate.adapters.runtime import REPEAT_PENALTY, Repair, Runtime, is_owned_by, size_in, stepped, turns_of
from garblegate.steps import Steps, at_once
from garblegate.wire import CHAT
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, objects_in
from garblegate.wire.prompts import Prefill

TOKENIZED = ("model", "tools", "chat_template_kwargs", "add_generation_prompt", "continue_final_message")


class Vllm(Runtime):
    name = "vllm"
    extensions = VLLM_ONLY | {"top_k", "min_p", "ignore_eos", "chat_template_kwargs", "continue_final_message"}
    repairs: tuple[Repair, ...] = ("cache",)
    serves_in_parallel = True

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        return at_once(is_owned_by(listing, "vllm"))

    def confirm_prefill(self, client: BackendClient, wire: Format, document: Json, prefill: Prefill) -> Steps[Json]:
        text = prefill.content
        if (
            wire is CHAT and text and text == text.rstrip()
        ):  # a template may trim the end, and the model would write it again
            return at_once({**document, "continue_final_message": True, "add_generation_prompt": False})
        return super().confirm_prefill(client, wire, document, prefill)

    def against_repetition(self, wire: Format, tries: int) -> Json:
        """Its frequency penalty does not see a prefill, and this one does."""
        penalty = {"repetition_penalty": stepped(REPEAT_PENALTY, tries)}
        return penalty | super().against_repetition(wire, tries) if wire.has_seed else {}

    def count(self, client: BackendClient, wire: Format, document: Json) -> Steps[float | None]:
        fields = TOKENIZED if wire is CHAT else ("model", "prompt")
        request = {key: document[key] for key in fields if key in document}
        if wire.is_chat:
            request["messages"] = document.get("messages") if wire is CHAT else (yield from turns_of(wire, document))
        return size_in((yield from client.post("/tokenize", request)).json, "count")

    def is_asked_to_truncate(self, document: Json) -> bool:
        return bool(document.get("truncate_prompt_tokens")) or super().is_asked_to_truncate(document)

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json] | None]:
        return {model["id"]: {} for model in objects_in((yield from client.get("/v1/models")).get("data"))} or None

    def spare_room(self, client: BackendClient, model: str) -> Steps[Json | None]:
        return at_once({})  # its cache is in small blocks, and only the oldest make way

    def with_repair(self, wire: Format, document: Json, repair: Repair) -> Json:
        return {**document, "cache_salt": secrets.token_hex(16)} if repair == "cache" else document
