"""Anthropic's Messages."""

import json
from typing import Any

from garblegate.detectors.api import Context
from garblegate.errors import GarblegateError
from garblegate.wire.base import Splice
from garblegate.wire.deltas import CallDelta, Finish, Frame, HiddenReasoning, TextDelta
from garblegate.wire.documents import Json, dump, merge, object_in, text_of
from garblegate.wire.named_events import NamedEventsFormat
from garblegate.wire.prompts import (
    Prefill,
    asks_for_grammar,
    is_prefilled,
    last_user_turn,
    plain_turns,
    prefill_chat,
    prompt_of,
    said_to_model,
)

REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
JOINED = {"text", "thinking", "signature", "partial_json"}


class AnthropicMessages(NamedEventsFormat):
    name = "Anthropic Messages"
    paths = ("/v1/messages",)
    limit_keys = ("max_tokens",)

    def context(self, request: Json) -> Context:
        return Context(
            prompt=prompt_of(request.get("system"), said_to_model(request.get("messages"))),
            answer_due=not is_prefilled(request.get("messages")),
            token_budget=self.token_budget(request),
            structured=asks_for_grammar(request),
            user_turn=last_user_turn(request.get("messages")),
        )

    def can_assemble(self, request: Json) -> bool:
        return super().can_assemble(request) and not is_prefilled(request.get("messages"))  # as in OpenAI's chat

    def turns(self, request: Json) -> Any:
        return plain_turns(request.get("system"), request.get("messages"))

    def prefill(self, request: Json, prefill: Prefill) -> Json:
        def as_message(content: Any) -> Json:
            if not prefill.thought:
                return {"role": "assistant", "content": content}
            thought = {"type": "thinking", "thinking": prefill.thought, "signature": ""}
            return {
                "role": "assistant",
                "content": [thought, {"type": "text", "text": content}] if content else [thought],
            }

        return prefill_chat(request, prefill.content, as_message)

    def text_document(self, last: Json, text: str) -> Json:
        return {"type": "content_block_delta", "index": last["index"], "delta": {"type": "text_delta", "text": text}}

    def ending_documents(self, last: Json, reason: str, usage: tuple[int, int] | None) -> list[Json]:
        delta = {"stop_reason": "max_tokens" if reason == "length" else "end_turn"}
        return [
            {"type": "content_block_stop", "index": last["index"]},
            {"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage[1] if usage else 0}},
            {"type": "message_stop"},
        ]

    def read_part(self, data: Json, frame: Frame) -> None:
        event = data.get("type")
        if event == "content_block_delta":
            _read_block(data["delta"], data["index"], frame)
        elif event == "content_block_start":
            _read_block({**data["content_block"], "input": None}, data["index"], frame)
        elif event == "message_delta" and (reason := data["delta"].get("stop_reason")):
            frame.deltas.append(Finish(REASONS.get(reason, reason)))
        frame.is_final = event == "message_stop"

    def read_whole(self, data: Json, frame: Frame) -> None:
        for index, block in enumerate(data["content"]):
            _read_block(block, index, frame)
        reason = data.get("stop_reason") or "end_turn"
        frame.deltas.append(Finish(REASONS.get(reason, reason)))

    def model_of(self, data: Json) -> str:
        return super().model_of(object_in(data.get("message")) or data)

    def assemble(self, reply: Json, data: Json) -> None:
        event = data.get("type")
        if event == "message_start":
            reply.update(data["message"], content={})
        elif event in ("content_block_start", "content_block_delta"):
            block = reply["content"].setdefault(data["index"], {})
            merge(block, data.get("content_block") or {**data["delta"], "type": None}, JOINED)
        elif event == "message_delta":
            merge(reply, {**data["delta"], "usage": data.get("usage")})

    def finish_assembly(self, reply: Json) -> Json:
        blocks = [block for _, block in sorted(reply["content"].items())]
        for block in blocks:
            if block["type"] == "tool_use":
                block.setdefault("input", {})
            if arguments := block.pop("partial_json", None):
                try:
                    block["input"] = json.loads(arguments.getvalue() or "{}")
                except ValueError:
                    if REASONS.get(reply["stop_reason"]) != "length":  # a call that ran out of tokens has no input
                        raise
        return {**reply, "content": blocks}

    def splice(self, first: Json, last: Json, continued: str) -> Splice:
        """Text goes on in the open block of text. Anything else closes that block, and is numbered after it."""
        open_block = last.get("index", 0)
        in_text = "text" in object_in(last.get("delta") or last.get("content_block"))
        shift: int | None = None

        def follow(data: Json) -> list[Json]:
            nonlocal shift
            closing = []
            if shift is None:
                if data.get("type") in ("message_start", "ping"):
                    return []
                goes_on = in_text and object_in(data.get("content_block")).get("type") == "text"
                shift = open_block if goes_on else open_block + 1
                if goes_on:
                    return []
                closing = [{"type": "content_block_stop", "index": open_block}]
            return [*closing, {**data, "index": data["index"] + shift} if "index" in data else data]

        return follow

    def sign_of_life(self, first: Json, last: Json) -> Json:
        return {"type": "ping"}

    def error_body(self, error: GarblegateError) -> Json:
        return {"type": "error", "error": error.for_client()}


def _read_block(block: Json, index: int, frame: Frame) -> None:
    """A whole block, or a delta of one."""
    if text := block.get("text"):
        frame.add_output(TextDelta("content", text_of(text)))
    elif thinking := block.get("thinking"):
        frame.add_output(TextDelta("reasoning", text_of(thinking)))
    elif block.get("type") in ("thinking", "redacted_thinking"):
        frame.deltas.append(HiddenReasoning())
    elif "partial_json" in block:
        frame.add_output(CallDelta(int(index), arguments=text_of(block["partial_json"])))
    elif block.get("type") == "tool_use":
        arguments = "" if block.get("input") is None else dump(block["input"]).decode()
        frame.add_output(CallDelta(int(index), text_of(block.get("id")), text_of(block.get("name")), arguments))
