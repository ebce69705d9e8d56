"""Ollama's own chat and generate."""

from garblegate.detectors.api import Context
from garblegate.errors import GarblegateError
from garblegate.wire.base import (
    Format,
    Frame,
    is_prefilled,
    plain_turns,
    prefill_chat,
    prefill_prompt,
    said_to_model,
    token_budget,
)
from garblegate.wire.documents import Json, dump, merge, object_in, text_of
from garblegate.wire.framing import NDJSON


class OllamaFormat(Format):
    framing = NDJSON
    streams_by_default = True
    limit_key = "num_predict"
    usage_keys = ("prompt_eval_count", "eval_count")

    def count_choices(self, request: Json) -> int:
        return 1

    def afresh(self, request: Json, seed: int) -> Json:
        return self.with_sampling(request, {"seed": seed})  # its cache cannot be turned off

    def with_sampling(self, request: Json, settings: Json) -> Json:
        return {**request, "options": object_in(request.get("options")) | settings}

    def usage_in(self, data: Json) -> Json:
        return data if data.get("done") else {}

    def read_part(self, data: Json, frame: Frame) -> None:
        message = data.get("message") or data
        if thinking := message.get("thinking"):
            frame.texts.append((("reasoning", 0, 0), text_of(thinking)))
        if text := message.get("content") or message.get("response"):
            frame.texts.append((("content", 0, 0), text_of(text)))
        for position, call in enumerate(message.get("tool_calls") or ()):  # each comes whole
            which = f"{data.get('created_at')} {position}"
            frame.texts.append((("tool", 0, which), dump(call["function"].get("arguments")).decode()))
        if data.get("done"):
            reason = "image" if data.get("image") else data.get("done_reason") or "stop"
            frame.finishes, frame.final = [(0, reason)], True

    read_whole = read_part

    def assemble(self, reply: Json, data: Json) -> None:
        merge(reply, data, {"content", "thinking", "response"})

    def error_body(self, error: GarblegateError) -> Json:
        """Ollama's clients take only a string, so the code leads it and the details stand beside it."""
        return {"error": f"{error.code}: {error.message}", "garblegate": error.as_json()}

    def _context(self, request: Json, prompt: str, answer_due: bool) -> Context:
        options = object_in(request.get("options"))
        return Context(
            prompt,
            answer_due=answer_due and not options.get("stop"),
            token_budget=token_budget(options.get("num_predict")),
            structured=bool(request.get("format")),
        )


class OllamaChat(OllamaFormat):
    name = "Ollama chat"
    paths = ("/api/chat",)

    def context(self, request: Json) -> Context:
        messages = request.get("messages")
        return self._context(request, said_to_model(messages), answer_due=not is_prefilled(messages))

    def turns(self, request: Json) -> list[Json]:
        return plain_turns(None, request.get("messages"))

    def prefill(self, request: Json, text: str) -> Json:
        return prefill_chat(request, text)

    def generates(self, request: Json) -> bool:
        return bool(request.get("messages")) and not request.get("_debug_render_only")


class OllamaGenerate(OllamaFormat):
    name = "Ollama generate"
    paths = ("/api/generate",)

    def context(self, request: Json) -> Context:
        prompt = text_of([request.get(key) for key in ("system", "prompt", "suffix")])
        return self._context(request, prompt, answer_due=not (request.get("raw") or request.get("suffix")))

    def prefill(self, request: Json, text: str) -> Json | None:
        return prefill_prompt(request, text) if request.get("raw") else None

    def generates(self, request: Json) -> bool:
        return bool(request.get("prompt")) and not request.get("_debug_render_only")
