"""Ollama."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import (
    NO_PREFILL,
    REPEAT_PENALTY,
    UNLOAD_SECONDS,
    Repair,
    Run,
    Runtime,
    Window,
    ends_in_prefill,
    size_in,
    stepped,
)
from garblegate.errors import ContextLengthExceeded, Unfaithful
from garblegate.steps import Steps, computed
from garblegate.wire import OLLAMA_CHAT, OLLAMA_GENERATE, RESPONSES
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, has_spans, joined, object_in, objects_in, packed, text_of
from garblegate.wire.prompts import Prefill, ends_with, has_media, is_prefilled, offers_tools
from garblegate.wire.translation import LOAD_OPTIONS, SAMPLING

PARAMETER = re.compile(r"^(\w+)\s+(\d+)$", re.MULTILINE)  # of a Modelfile, as `/api/show` lists them
NATIVE = (OLLAMA_CHAT, OLLAMA_GENERATE)
PENALISED_TOKENS = 256  # its default of 64 is shorter than many a loop
SHOW_SECONDS = 10  # `/api/show` reads the model file, which may be on a slow disk
UNLOAD_LOOKS = 5  # a second apart. An idle model unloads within one
SMALLEST_LIKELY_WINDOW = 512  # of a model that is not loaded yet
# The window that another client's `num_ctx` loaded says nothing of the default, and this is the smallest default.
SMALLEST_DEFAULT_WINDOW = 4096


class Ollama(Runtime):
    name = "ollama"
    formats = (*Runtime.formats, *NATIVE)
    ignores = ("n", "logit_bias", "tool_choice", "echo", "best_of")
    repairs = ("reload", "cpu")
    serves_in_parallel = True
    streams_like_whole = True
    default_completion_tokens = math.inf
    knows_max_completion_tokens = False
    counts_for_free = False
    shifts = True

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        return "version" in (yield from client.get("/api/version"))

    def key_of(self, model: str) -> str:
        return model.lower().removesuffix(":latest")

    def prefill(
        self, client: BackendClient, wire: Format, document: Json, prefill: Prefill
    ) -> Steps[tuple[Format, Json]]:
        """Many templates close the turn. The prompt is then rendered, and sent raw with the text after it."""
        if wire is OLLAMA_CHAT or document.get("raw") or _needs_parsing(document) or not prefill.content.strip():
            with suppress(Unfaithful):
                return (yield from super().prefill(client, wire, document, prefill))
        if wire is RESPONSES or _needs_parsing(document) or is_prefilled(document.get("messages")):
            raise Unfaithful(NO_PREFILL)
        rendered = yield from _render(client, wire, document)
        if not rendered or (prefill.thought and not prefill.content):
            raise Unfaithful(NO_PREFILL)
        prompt = joined([rendered, _as_raw_text(prefill, rendered)])
        kept: Json = {key: document[key] for key in ("model", "keep_alive", "shift", "truncate") if key in document}
        return OLLAMA_GENERATE, {**kept, "prompt": prompt, "raw": True, "options": _as_options(wire, document)}

    def confirm_prefill(self, client: BackendClient, wire: Format, document: Json, prefill: Prefill) -> Steps[Json]:
        is_checkable = wire in NATIVE or (wire.is_chat and not prefill.thought)
        if not (is_checkable and ends_in_prefill((yield from _render(client, wire, document)), prefill)):
            raise Unfaithful(NO_PREFILL)
        return document

    def against_repetition(self, wire: Format, tries: int) -> Json:
        penalty = {"repeat_penalty": stepped(REPEAT_PENALTY, tries), "repeat_last_n": PENALISED_TOKENS}
        return super().against_repetition(wire, tries) | (penalty if wire in NATIVE else {})

    def without_thinking(self, wire: Format, document: Json) -> Json:
        return {"think": False} if wire in NATIVE else super().without_thinking(wire, document)

    def window(self, client: BackendClient, model: str) -> Steps[Window]:
        shown = (yield from client.post("/api/show", {"model": model}, timeout=SHOW_SECONDS)).json
        about = object_in(shown.get("model_info"))
        trained = size_in(about, f"{about.get('general.architecture')}.context_length")
        parameters = dict(PARAMETER.findall(text_of(shown.get("parameters"))))
        answer_limit = int(parameters.get("num_predict", 0)) or None
        if "num_ctx" in parameters:
            return Window(int(parameters["num_ctx"]), trained, answer_limit=answer_limit)
        running = {self.key_of(name): options for name, options in (yield from self.loaded_models(client)).items()}
        loaded = object_in(running.get(self.key_of(model), {}).get("options")).get("num_ctx")
        smallest = SMALLEST_DEFAULT_WINDOW if loaded else SMALLEST_LIKELY_WINDOW
        return Window(loaded, trained, smallest, certain=False, answer_limit=answer_limit)

    def window_for(self, wire: Format, document: Json, window: Window) -> Window:
        asked = size_in(wire.sampling(document), "num_ctx") if wire in NATIVE else None
        return replace(window, loaded=asked, may_be_as_small_as=math.inf, certain=True) if asked else window

    def count(self, client: BackendClient, wire: Format, document: Json) -> Steps[float | None]:
        """It has no route for this, so it is asked for one token. The prompt is then in its cache."""
        path, native = yield from _as_native(wire, document)
        reply = yield from client.post(path, native | {"truncate": False})
        return math.inf if ContextLengthExceeded.read(reply.json) else size_in(reply.json, "prompt_eval_count")

    def is_asked_to_truncate(self, document: Json) -> bool:
        return document.get("truncate") is True or super().is_asked_to_truncate(document)

    def fits_without_old_turns(self, client: BackendClient, wire: Format, document: Json) -> Steps[bool]:
        _, native = yield from _as_native(wire, document)
        needed = yield from computed(lambda: _without_old_turns(native.get("messages")), has_spans(native))
        if needed is None or document.get("truncate") is False:
            return False
        return (yield from self.count(client, OLLAMA_CHAT, {**native, "messages": needed})) != math.inf

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json]]:
        models = yield from _running(client)
        sizes = {model["name"]: size_in(model, "context_length") for model in models}
        return {name: {"options": {"num_ctx": size}} if size else {} for name, size in sizes.items()}

    def runs(self, client: BackendClient, listing: Json) -> Steps[dict[str, Run]]:
        runs = {}
        for model in (yield from _running(client)):
            shape = [object_in(model.get("details")).get(key) for key in ("family", "parameter_size")]
            runs[model["name"]] = Run(str(shape), f"{model.get('digest')} {model.get('size')} {model.get('size_vram')}")
        return runs

    def is_on_a_gpu(self, client: BackendClient, model: str) -> Steps[bool | None]:
        running = (one for one in (yield from _running(client)) if self.key_of(one["name"]) == self.key_of(model))
        return next((bool(one["size_vram"]) for one in running if "size_vram" in one), None)

    def load_options(self, document: Json) -> Json:
        options = {key: value for key, value in object_in(document.get("options")).items() if key in LOAD_OPTIONS}
        return {"options": options} | ({"shift": document["shift"]} if "shift" in document else {})

    def chat_request(self, model: str, messages: list[Json], load_options: Json) -> tuple[Format, Json]:
        return OLLAMA_CHAT, {"model": model, "messages": messages, **load_options}

    def raw_request(self, model: str, text: str, load_options: Json) -> tuple[Format, Json]:
        return OLLAMA_GENERATE, {"model": model, "prompt": text, "raw": True, **load_options}

    def greedy(self, wire: Format) -> Json:
        return {"temperature": 0, "repeat_penalty": 1}

    def with_repair(self, wire: Format, document: Json, repair: Repair) -> Json:
        """Its other routes take no options. They leave a model on the CPU once it is loaded there."""
        return wire.with_sampling(document, {"num_gpu": 0}) if repair == "cpu" and wire in NATIVE else document

    def reload(self, client: BackendClient, model: str, streams: int) -> Steps[bool]:
        """It unloads when the model's streams have ended. Until then, a new request would only keep it loaded."""
        yield from client.post("/api/generate", {"model": model, "keep_alive": 0, "stream": False}, UNLOAD_SECONDS)
        for _ in range(UNLOAD_LOOKS):
            if self.key_of(model) not in map(self.key_of, (yield from self.loaded_models(client))):
                return True
            yield from client.pause()
        return False


def _running(client: BackendClient) -> Steps[list[Json]]:
    return list(objects_in((yield from client.get("/api/ps")).get("models")))


def _render(client: BackendClient, wire: Format, document: Json) -> Steps[Any]:
    path, native = yield from _as_native(wire, document)
    reply = yield from client.post(path, {**native, "_debug_render_only": True})
    return object_in(reply.json.get("_debug_info")).get("rendered_template") or ""


def _needs_parsing(document: Json) -> bool:
    """A raw prompt has no images, and nobody looks for tool calls in its answer."""
    return offers_tools(document) or bool(document.get("images")) or has_media(document.get("messages"))


def _as_raw_text(prefill: Prefill, rendered: Any) -> str:
    """Ollama tells reasoning by these tags, in the models that it gives a template and not a renderer of their own."""
    opens_a_thought = ends_with(rendered, "<think>") or ends_with(rendered, "<think>\n")
    if not (prefill.thought or opens_a_thought):
        return prefill.content
    opening = "" if opens_a_thought else "<think>"
    return f"{opening}{prefill.thought}</think>{prefill.content}"


def _as_options(wire: Format, document: Json) -> Json:
    if wire in NATIVE:
        return wire.sampling(document)
    options = {key: document[key] for key in (*SAMPLING, "top_k") if document.get(key) is not None}
    if stop := document.get("stop") or document.get("stop_sequences"):
        options["stop"] = [stop] if isinstance(stop, str) else stop
    if (limit := wire.token_budget(document)) < math.inf:
        options["num_predict"] = int(limit)
    return options


def _as_native(wire: Format, document: Json) -> Steps[tuple[str, Json]]:
    """The same prompt on Ollama's own route, with the same load options, for a single token."""
    if wire in NATIVE:
        native = {key: value for key, value in document.items() if key not in ("keep_alive", "format")}
    elif wire.is_chat:
        turns, tools = yield from computed(lambda: (wire.turns(document), wire.tools(document)), has_spans(document))
        native = {"model": document.get("model"), "messages": turns, "tools": tools}
    else:
        native = {key: document.get(key) for key in ("model", "prompt", "suffix")}
    route = OLLAMA_CHAT if "messages" in native else OLLAMA_GENERATE
    return route.paths[0], route.with_limit({**native, "stream": False}, 1)


def _without_old_turns(messages: Any) -> Any:
    """The system's messages and the current turn. None if there are no others."""
    roles = [message.get("role") for message in objects_in(messages)]
    current = max((number for number, role in enumerate(roles) if role == "user"), default=0)
    is_needed = [number >= current or role == "system" for number, role in enumerate(roles)]
    return None if all(is_needed) else packed(compress(objects_in(messages), is_needed))
