"""OpenAI's Chat Completions."""

from typing import Any

from garblegate.detectors.api import Context
from garblegate.wire.base import Frame
from garblegate.wire.documents import Json, merge, text_of
from garblegate.wire.openai_choices import ChoicesFormat, openai_paths
from garblegate.wire.prompts import asks_for_grammar, is_prefilled, plain_turns, prefill_chat, prompt_of, said_to_model

JOINED = {"content", "reasoning_content", "reasoning", "refusal", "arguments"}


class OpenAIChat(ChoicesFormat):
    name = "OpenAI chat"
    paths = openai_paths("chat/completions", "/api/v0")
    is_chat = True

    def context(self, request: Json) -> Context:
        return Context(
            prompt=prompt_of(said_to_model(request.get("messages"))),
            answer_due=not (is_prefilled(request.get("messages")) or request.get("audio")),
            token_budget=self.token_budget(request),
            structured=asks_for_grammar(request),
        )

    def can_assemble(self, request: Json) -> bool:
        # llama-server repeats a prefill in a whole reply, and not in a stream.
        return super().can_assemble(request) and not is_prefilled(request.get("messages"))

    def turns(self, request: Json) -> Any:
        return plain_turns(None, request.get("messages"))

    def prefill(self, request: Json, text: str) -> Json:
        return prefill_chat(request, text)

    def read_part(self, data: Json, frame: Frame) -> None:
        for choice in data.get("choices") or ():
            _read_choice(choice, choice.get("delta") or {}, frame)
        frame.progress = "prompt_progress" in data

    def read_whole(self, data: Json, frame: Frame) -> None:
        for choice in data["choices"]:
            _read_choice({**choice, "finish_reason": choice.get("finish_reason") or "stop"}, choice["message"], frame)

    def assemble(self, reply: Json, data: Json) -> None:
        for choice, part in self.choices_to_extend(reply, data):
            message = choice.setdefault("message", {"role": "assistant", "content": ""})
            delta = part.pop("delta", None) or {}
            for call in delta.pop("tool_calls", None) or ():
                merge(find_call(message.setdefault("tool_calls", []), call), call, JOINED)
            merge(choice, {**part, "message": delta}, JOINED)

    def finish_assembly(self, reply: Json) -> Json:
        reply = super().finish_assembly(reply)
        if reply.get("system_fingerprint") != "fp_ollama":  # only Ollama numbers the calls of a whole reply
            for call in (call for choice in reply["choices"] for call in choice["message"].get("tool_calls", ())):
                call.pop("index", None)
        return {**reply, "object": "chat.completion"}


def find_call(calls: list[Json], part: Json) -> Json:
    """The call that `part` adds to. Some runtimes give every call the index 0, so a new id starts a new call too."""
    for call in reversed(calls):
        if call.get("index") == part.get("index") and (not part.get("id") or part["id"] == call.get("id")):
            return call
    calls.append({})
    return calls[-1]


def _read_choice(choice: Json, message: Json, frame: Frame) -> None:
    index = choice.get("index") or 0
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        frame.texts.append((("reasoning", index, 0), text_of(reasoning)))
    if content := message.get("content") or message.get("refusal"):
        frame.texts.append((("content", index, 0), content if type(content) is str else text_of(content)))
    if calls := message.get("tool_calls") or (message.get("function_call") and [message]):
        for position, call in enumerate(calls):
            function = call.get("function") or call.get("function_call") or {}
            text = text_of([function.get("name"), function.get("arguments")])
            frame.texts.append((("tool", index, call.get("index", position)), text))
    if reason := choice.get("finish_reason"):
        frame.finishes = [*frame.finishes, (index, reason)]
