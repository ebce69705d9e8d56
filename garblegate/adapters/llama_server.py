"""llama.cpp's server."""

import math
from typing import Any
from urllib.parse import quote

from garblegate.adapters.runtime import (
    EXTENSIONS,
    NO_PREFILL,
    UNLOAD_SECONDS,
    Runtime,
    Window,
    find_model,
    is_owned_by,
    size_in,
    turns_of,
)
from garblegate.errors import ReplyTooLarge, Unfaithful
from garblegate.guard.health import Repair
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps, at_once
from garblegate.wire import CHAT, LLAMA_COMPLETION, LLAMA_INFILL
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, load_reply, object_in, objects_in
from garblegate.wire.prompts import ends_with
from garblegate.wire.spans import LongString

VLLM_ONLY = {"repetition_penalty", "structured_outputs", "min_tokens", "stop_token_ids", "truncate_prompt_tokens"}


class LlamaServer(Runtime):
    name = "llama-server"
    formats = (*Runtime.formats, LLAMA_COMPLETION, LLAMA_INFILL)
    extensions = EXTENSIONS - VLLM_ONLY
    ignores = ("suffix", "best_of")
    repairs = ("cache", "reload")
    serves_in_parallel = True
    streams_like_whole = True
    default_completion_tokens = math.inf
    _is_router = False

    def is_behind(self, link: Link, listing: Json) -> Steps[bool]:
        self._note_mode(listing)
        return at_once(is_owned_by(listing, "llamacpp"))

    def key_of(self, model: str) -> str:
        return model if self._is_router else ""  # with one model, it answers to any name

    def confirm_prefill(self, link: Link, wire: Format, document: Json, text: str) -> Steps[Json]:
        if wire.is_chat and not ends_with((yield from self._render(link, wire, document)), text):
            raise Unfaithful(NO_PREFILL)
        return document

    def window(self, link: Link, model: str) -> Steps[Window]:
        self._note_mode(listing := (yield from link.get("/v1/models")))
        sizes = find_model(listing, model).get("meta")
        loaded = size_in(sizes, "n_ctx")
        if not loaded and not self._is_router:  # a router would load the model to answer this
            loaded = size_in((yield from link.get("/props")).get("default_generation_settings"), "n_ctx")
        return Window(loaded, size_in(sizes, "n_ctx_train"))

    def count(self, link: Link, wire: Format, document: Json) -> Steps[float | None]:
        try:
            prompt = (yield from self._render(link, wire, document)) if wire.is_chat else document.get("prompt")
        except ReplyTooLarge:
            return math.inf  # no window holds so much text
        if not isinstance(prompt, str | LongString):
            return None
        asking = {"model": document.get("model"), "content": prompt, "add_special": True}
        return (yield from link.count_tokens("/tokenize", asking))

    def count_text(self, link: Link, model: str, text: str, load_options: Json) -> Steps[int | None]:
        return link.count_tokens("/tokenize", {"model": model, "content": text})

    def is_asked_to_truncate(self, document: Json) -> bool:
        return False  # it never does

    def loaded_models(self, link: Link) -> Steps[dict[str, Json] | None]:
        self._note_mode(listing := (yield from link.get("/v1/models")))
        models = list(objects_in(listing.get("data")))
        if self._is_router:
            return {model["id"]: {} for model in models if object_in(model.get("status")).get("value") == "loaded"}
        if (yield from link.get("/props")).get("is_sleeping"):
            return {}
        return {model["id"]: {} for model in models} or None

    def progress(self, link: Link, model: str) -> Steps[dict[int, int]]:
        reply = yield from link.call("GET", f"/slots?model={quote(model, safe='')}" if self._is_router else "/slots")
        slots = [slot for slot in objects_in(load_reply(reply.body)) if slot["is_processing"]]
        # Newer releases wrap `next_token` in a list.
        return {s["id_task"]: int(next(objects_in(s["next_token"]), s["next_token"])["n_decoded"]) for s in slots}

    def remedied(self, wire: Format, document: Json, remedy: Repair) -> Json:
        return {**document, "cache_prompt": False} if remedy == "cache" else document

    def reload(self, link: Link, model: str) -> Steps[bool]:
        if not self._is_router or link.backend.streams:
            return False
        return (yield from link.post("/models/unload", {"model": model}, UNLOAD_SECONDS)).head.status == 200

    def _note_mode(self, listing: Json) -> None:
        if models := list(objects_in(listing.get("data"))):
            self._is_router = any("status" in model for model in models)

    def _render(self, link: Link, wire: Format, document: Json) -> Steps[Any]:
        chat = document
        if wire is not CHAT:
            chat = {"model": document.get("model"), "messages": (yield from turns_of(wire, document))}
        return (yield from link.post("/apply-template", chat)).json.get("prompt")
