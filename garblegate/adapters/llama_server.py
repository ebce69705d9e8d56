"""llama.cpp's server."""

import math
from typing import Any
from urllib.parse import quote

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import (
    EXTENSIONS,
    NO_PREFILL,
    UNLOAD_SECONDS,
    Repair,
    Run,
    Runtime,
    Window,
    ends_in_prefill,
    find_model,
    is_owned_by,
    size_in,
    stepped,
    turns_of,
)
from garblegate.errors import ReplyTooLarge, Unfaithful
from garblegate.steps import Steps, at_once
from garblegate.wire import CHAT, LLAMA_COMPLETION, LLAMA_INFILL, MESSAGES
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, load_reply, object_in, objects_in
from garblegate.wire.prompts import Prefill
from garblegate.wire.spans import LongString

VLLM_ONLY = {"repetition_penalty", "structured_outputs", "min_tokens", "stop_token_ids", "truncate_prompt_tokens"}
DRY_MULTIPLIER = (0.8, 0.4)  # its authors' advice, and a step for each further try
DRY = {
    "dry_sequence_breakers": ["\u241e"],  # a loop spans lines, so none is wanted, but the list may not be empty
    "dry_penalty_last_n": 2048,  # the answer, and not a long prompt that it may have to quote
}


class LlamaServer(Runtime):
    name = "llama-server"
    formats = (*Runtime.formats, LLAMA_COMPLETION, LLAMA_INFILL)
    extensions = EXTENSIONS - VLLM_ONLY
    ignores = ("suffix", "best_of")
    repairs: tuple[Repair, ...] = ("cache", "reload")
    serves_in_parallel = True
    streams_like_whole = True
    default_completion_tokens = math.inf
    _is_router = False

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}
        """Of each alias."""

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        self.note_listing(listing)
        return at_once(is_owned_by(listing, "llamacpp"))

    def key_of(self, model: str) -> str:
        return self._ids.get(model, model) if self._is_router else ""  # with one model, it answers to any name

    def confirm_prefill(self, client: BackendClient, wire: Format, document: Json, prefill: Prefill) -> Steps[Json]:
        if wire.is_chat and not ends_in_prefill((yield from self._render(client, wire, document)), prefill):
            raise Unfaithful(NO_PREFILL)
        return document

    def against_repetition(self, wire: Format, tries: int) -> Json:
        return (
            {} if wire is MESSAGES else {"dry_multiplier": stepped(DRY_MULTIPLIER, tries), **DRY}
        )  # it drops them there

    def window(self, client: BackendClient, model: str) -> Steps[Window]:
        self.note_listing(listing := (yield from client.get("/v1/models")))
        sizes = find_model(listing, self._ids.get(model, model)).get("meta")
        loaded = size_in(sizes, "n_ctx")
        if not loaded and not self._is_router:  # a router would load the model to answer this
            loaded = size_in((yield from client.get("/props")).get("default_generation_settings"), "n_ctx")
        return Window(loaded, size_in(sizes, "n_ctx_train"))

    def count(self, client: BackendClient, wire: Format, document: Json) -> Steps[float | None]:
        try:
            prompt = (yield from self._render(client, wire, document)) if wire.is_chat else document.get("prompt")
        except ReplyTooLarge:
            return math.inf  # no window holds so much text
        if not isinstance(prompt, str | LongString):
            return None
        asking = {"model": document.get("model"), "content": prompt, "add_special": True}
        return (yield from client.count_tokens(self._own_route(document.get("model"), "/tokenize"), asking))

    def count_text(self, client: BackendClient, model: str, text: str, load_options: Json) -> Steps[int | None]:
        return client.count_tokens(self._own_route(model, "/tokenize"), {"model": model, "content": text})

    def is_asked_to_truncate(self, document: Json) -> bool:
        return False  # it never does

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json] | None]:
        self.note_listing(listing := (yield from client.get("/v1/models")))
        models = list(objects_in(listing.get("data")))
        if self._is_router:
            return {model["id"]: {} for model in models if _status_of(model) == "loaded"}
        if (yield from client.get("/props")).get("is_sleeping"):
            return {}
        return {model["id"]: {} for model in models} or None

    def runs(self, client: BackendClient, listing: Json) -> Steps[dict[str, Run]]:
        if self._is_router:
            return (yield from super().runs(client, listing))
        about, model = (yield from client.get("/props")), find_model(listing, "")
        shape = [size_in(model.get("meta"), key) for key in ("n_params", "n_vocab")]
        mark = str(about.get("media_marker"))  # it draws one at random as it starts
        return {} if about.get("is_sleeping") else {model["id"]: Run(str(shape), mark)}

    def spare_room(self, client: BackendClient, model: str) -> Steps[Json | None]:
        """A slot that has never been used, or last for a single token's probabilities."""
        for slot in (yield from self._slots(client, model)):
            last = object_in(slot.get("params"))
            if "id_task" not in slot or (last.get("n_probs") and last.get("n_predict") == 1):
                return {"id_slot": slot["id"]}
        return None

    def progress(self, client: BackendClient, model: str) -> Steps[dict[int, int]]:
        slots = [slot for slot in (yield from self._slots(client, model)) if slot["is_processing"]]
        progress = {}
        for slot in slots:
            next_token = next(objects_in(slot["next_token"]), slot["next_token"])  # newer releases wrap it in a list
            progress[slot["id_task"]] = int(next_token["n_decoded"])
        return progress

    def with_repair(self, wire: Format, document: Json, repair: Repair) -> Json:
        return {**document, "cache_prompt": False} if repair == "cache" else document

    def reload(self, client: BackendClient, model: str, streams: int) -> Steps[bool]:
        if not self._is_router or streams:
            return False
        model = self.key_of(model)
        if (yield from client.post("/models/unload", {"model": model}, UNLOAD_SECONDS)).head.status != 200:
            return False
        for _ in range(UNLOAD_SECONDS):  # it answers before the child has exited, and would send a request there
            if _status_of(find_model((yield from client.get("/v1/models")), model)) == "unloaded":
                return True
            yield from client.pause()
        return False

    def note_listing(self, listing: Json) -> None:
        if models := list(objects_in(listing.get("data"))):
            self._is_router = any("status" in model for model in models)
            self._ids = {alias: str(model.get("id")) for model in models for alias in self.aliases_of(model)}

    def _slots(self, client: BackendClient, model: str) -> Steps[list[Json]]:
        query = f"?model={quote(model, safe='')}" if self._is_router else ""
        reply = yield from client.call("GET", self._own_route(model, "/slots") + query)
        return list(objects_in(load_reply(reply.body))) if reply.head.status == 200 else []

    def _own_route(self, model: object, route: str) -> str:
        return route

    def _render(self, client: BackendClient, wire: Format, document: Json) -> Steps[Any]:
        chat = document
        if wire is not CHAT:
            chat = {"model": document.get("model"), "messages": (yield from turns_of(wire, document))}
        return (yield from client.post(self._own_route(document.get("model"), "/apply-template"), chat)).json.get(
            "prompt"
        )


def _status_of(listed: Json) -> Any:
    return object_in(listed.get("status")).get("value")
