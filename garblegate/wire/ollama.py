"""Ollama's own chat and generate."""

from typing import Any

from garblegate.detectors.api import Context
from garblegate.errors import GarblegateError
from garblegate.wire.base import Format, TokenChoice, token_choices
from garblegate.wire.deltas import CallDelta, Finish, Frame, TextDelta
from garblegate.wire.documents import Json, dump, merge, object_in, text_of
from garblegate.wire.framing import NDJSON
from garblegate.wire.prompts import (
    Prefill,
    asks_for_grammar,
    assistant_message,
    is_prefilled,
    last_user_turn,
    plain_turns,
    prefill_chat,
    prefill_prompt,
    prompt_of,
    said_to_model,
)


class OllamaFormat(Format):
    framing = NDJSON
    streams_by_default = True
    limit_keys = ("num_predict",)
    usage_keys = ("prompt_eval_count", "eval_count")

    def count_choices(self, request: Json) -> int:
        return 1

    def sampling(self, request: Json) -> Json:
        return object_in(request.get("options"))

    def with_sampling(self, request: Json, settings: Json) -> Json:
        return {**request, "options": self.sampling(request) | settings}

    def usage_in(self, data: Json) -> Json:
        return data if data.get("done") else {}

    def read_part(self, data: Json, frame: Frame) -> None:
        message = data.get("message") or data
        if thinking := message.get("thinking"):
            frame.add_output(TextDelta("reasoning", text_of(thinking)))
        if text := message.get("content") or message.get("response"):
            frame.add_output(TextDelta("content", text_of(text)))
        for call in message.get("tool_calls") or ():  # each comes whole
            name, arguments = text_of(call["function"].get("name")), dump(call["function"].get("arguments")).decode()
            frame.add_output(CallDelta(None, text_of(call.get("id")), name, arguments))
        if data.get("done"):
            reason = "image" if data.get("image") else data.get("done_reason") or "stop"
            frame.deltas.append(Finish(reason))
            frame.is_final = True

    read_whole = read_part

    def assemble(self, reply: Json, data: Json) -> None:
        merge(reply, data, {"content", "thinking", "response"})

    def error_body(self, error: GarblegateError) -> Json:
        """Ollama's clients take only a string, so the code leads it and the details stand beside it."""
        return {"error": f"{error.code}: {error.message}", "garblegate": error.for_client()}

    def _context(self, request: Json, prompt: str, user_turn: str, answer_due: bool) -> Context:
        return Context(
            prompt,
            answer_due=answer_due,
            token_budget=self.token_budget(request),
            structured=asks_for_grammar(request),
            user_turn=user_turn,
        )


class OllamaChat(OllamaFormat):
    name = "Ollama chat"
    paths = ("/api/chat",)
    is_chat = True

    def context(self, request: Json) -> Context:
        messages = request.get("messages")
        return self._context(
            request, prompt_of(said_to_model(messages)), last_user_turn(messages), answer_due=not is_prefilled(messages)
        )

    def turns(self, request: Json) -> Any:
        return plain_turns(None, request.get("messages"))

    def prefill(self, request: Json, prefill: Prefill) -> Json:
        return prefill_chat(
            request, prefill.content, lambda content: assistant_message(content, "thinking", prefill.thought)
        )

    def text_document(self, last: Json, text: str) -> Json:
        return {**last, "message": {"role": "assistant", "content": text}}

    def ending_documents(self, last: Json, reason: str, usage: tuple[int, int] | None) -> list[Json]:
        counts = dict(zip(self.usage_keys, usage or (), strict=False))
        return [self.text_document(last, "") | {"done": True, "done_reason": reason, **counts}]

    def generates(self, request: Json) -> bool:
        return bool(request.get("messages")) and not request.get("_debug_render_only")


class OllamaGenerate(OllamaFormat):
    name = "Ollama generate"
    paths = ("/api/generate",)

    def context(self, request: Json) -> Context:
        prompt = prompt_of(*map(request.get, ("system", "prompt", "suffix")))
        return self._context(request, prompt, prompt_of(request.get("prompt")), self.is_templated(request))

    def asking_for_logprobs(self, top: int) -> Json:
        return {"logprobs": True, "top_logprobs": top}

    def logprobs_in(self, reply: Json) -> list[TokenChoice]:
        return token_choices(reply.get("logprobs"))

    def is_templated(self, request: Json) -> bool:
        return not (request.get("raw") or request.get("suffix"))

    def prefill(self, request: Json, prefill: Prefill) -> Json | None:
        return prefill_prompt(request, prefill) if request.get("raw") else None

    def text_document(self, last: Json, text: str) -> Json:
        return {**last, "response": text}

    def generates(self, request: Json) -> bool:
        return bool(request.get("prompt")) and not request.get("_debug_render_only")
