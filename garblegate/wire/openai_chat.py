"""OpenAI's Chat Completions."""

from collections.abc import Mapping
from typing import Any

from garblegate.detectors.api import Context
from garblegate.wire.calls import is_another_call
from garblegate.wire.deltas import CallDelta, Finish, Frame, TextDelta
from garblegate.wire.documents import Json, dump, merge, text_of
from garblegate.wire.openai_choices import ChoicesFormat, openai_paths
from garblegate.wire.prompts import (
    Prefill,
    asks_for_grammar,
    assistant_message,
    is_prefilled,
    last_user_turn,
    plain_turns,
    prefill_chat,
    prompt_of,
    said_to_model,
)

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
            user_turn=last_user_turn(request.get("messages")),
        )

    def can_assemble(self, request: Json) -> bool:
        # llama-server repeats a prefill in a whole reply, and not in a stream.
        return super().can_assemble(request) and not is_prefilled(request.get("messages"))

    def turns(self, request: Json) -> Any:
        return plain_turns(None, request.get("messages"))

    def prefill(self, request: Json, prefill: Prefill) -> Json:
        return prefill_chat(
            request, prefill.content, lambda content: assistant_message(content, "reasoning_content", prefill.thought)
        )

    def choice_with(self, text: str) -> Json:
        return {"delta": {"content": text}}

    def read_part(self, data: Json, frame: Frame) -> None:
        for choice in data.get("choices") or ():
            _read_choice(choice, choice.get("delta") or {}, frame)
        frame.is_progress = "prompt_progress" in data

    def read_whole(self, data: Json, frame: Frame) -> None:
        for choice in data["choices"]:
            _read_choice({**choice, "finish_reason": choice.get("finish_reason") or "stop"}, choice["message"], frame)

    def assemble(self, reply: Json, data: Json) -> None:
        for choice, part in self.choices_to_extend(reply, data):
            message = choice.setdefault("message", {"role": "assistant", "content": ""})
            delta = part.pop("delta", None) or {}
            for call in delta.pop("tool_calls", None) or ():
                merge(_call_to_extend(message.setdefault("tool_calls", []), call), call, JOINED)
            merge(choice, {**part, "message": delta}, JOINED)

    def finish_assembly(self, reply: Json) -> Json:
        reply = super().finish_assembly(reply)
        if reply.get("system_fingerprint") != "fp_ollama":  # only Ollama numbers the calls of a whole reply
            for call in (call for choice in reply["choices"] for call in choice["message"].get("tool_calls", ())):
                call.pop("index", None)
        return {**reply, "object": "chat.completion"}


def _call_to_extend(calls: list[Json], part: Json) -> Json:
    latest = next((call for call in reversed(calls) if call.get("index") == part.get("index")), None)
    if latest is None or is_another_call(latest.get("id"), part.get("id")):
        calls.append(latest := {})
    return latest


def _read_choice(choice: Json, message: Json, frame: Frame) -> None:
    index = int(choice.get("index") or 0)
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        frame.add_output(TextDelta("reasoning", text_of(reasoning), index))
    if content := message.get("content") or message.get("refusal"):
        frame.add_output(TextDelta("content", content if type(content) is str else text_of(content), index))
    if calls := message.get("tool_calls"):
        for position, call in enumerate(calls):
            _read_call(call, call.get("index", position), index, frame)
    elif function := message.get("function_call"):
        _read_call({"function": function}, 0, index, frame)
    if reason := choice.get("finish_reason"):
        frame.deltas.append(Finish(reason, index))


def _read_call(call: Json, position: int, choice: int, frame: Frame) -> None:
    tool = call.get("function") or call.get("custom") or {}
    name, given = text_of(tool.get("name")), tool.get("arguments") or tool.get("input")
    arguments = dump(given).decode() if isinstance(given, Mapping) else text_of(given)  # some servers send an object
    call_id, is_function = text_of(call.get("id")), not call.get("custom")
    frame.add_output(CallDelta(int(position or 0), call_id, name, arguments, choice, is_function=is_function))
