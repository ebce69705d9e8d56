"""OpenAI's Responses."""

from typing import Any, Literal

from garblegate.detectors.api import Context
from garblegate.errors import GarblegateError
from garblegate.wire.base import Splice, reported
from garblegate.wire.deltas import CallDelta, Finish, Frame, HiddenReasoning, TextDelta
from garblegate.wire.documents import Json, dump, items_in, object_in, text_of
from garblegate.wire.named_events import NamedEventsFormat
from garblegate.wire.openai_choices import openai_paths
from garblegate.wire.prompts import (
    CLOSING_TURN,
    Prefill,
    asks_for_grammar,
    follow_up_chat,
    is_prefilled,
    last_user_turn,
    plain_turns,
    prefill_chat,
    prompt_of,
    said_to_model,
)
from garblegate.wire.responses_splice import ResponsesSplice

TEXT_EVENTS: dict[str, Literal["content", "reasoning"]] = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}
CALL_EVENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
ENDINGS = ("response.completed", "response.incomplete")


class OpenAIResponses(NamedEventsFormat):
    name = "OpenAI Responses"
    paths = openai_paths("responses")
    limit_keys = ("max_output_tokens",)

    def context(self, request: Json) -> Context:
        return Context(
            prompt=prompt_of(request.get("instructions"), said_to_model(_input_items(request))),
            answer_due=not is_prefilled(request.get("input")),
            token_budget=self.token_budget(request),
            structured=asks_for_grammar(request),
            user_turn=last_user_turn(_input_items(request)),
        )

    def generates(self, request: Json) -> bool:
        return not request.get("background")

    def is_portable(self, request: Json) -> bool:
        return not (request.get("previous_response_id") or request.get("conversation"))

    def turns(self, request: Json) -> Any:
        return plain_turns(request.get("instructions"), _input_items(request))

    def prefill(self, request: Json, prefill: Prefill) -> Json | None:
        """A thought cannot be left open here."""
        if not prefill.content.strip():
            return None
        chat = prefill_chat({"messages": _input_items(request)}, prefill.content, _assistant_item)
        return {**request, "input": chat["messages"]}

    def text_document(self, last: Json, text: str) -> Json:
        return {**last, "delta": text}

    def with_follow_up(self, request: Json, question: str) -> Json:
        items = follow_up_chat(_input_items(request), question, _assistant_item(CLOSING_TURN))
        return {**request, "input": items, "store": False}

    def read_part(self, data: Json, frame: Frame) -> None:
        event = data.get("type", "")
        if kind := TEXT_EVENTS.get(event):
            if text := text_of(data["delta"]):
                frame.add_output(TextDelta(kind, text))
        elif event in CALL_EVENTS:
            position = data.get("output_index", data.get("item_id"))
            frame.add_output(
                CallDelta(str(position), arguments=text_of(data["delta"]), is_function="function" in event)
            )
        elif event in ("response.output_item.added", "response.output_item.done"):
            item = data["item"]  # a call's arguments may come whole, with no deltas
            position = data.get("output_index", item.get("id") or item.get("call_id"))
            _read_item(item, str(position), frame)
        elif event in ENDINGS:
            _read_ending(data["response"], frame)
        elif event in ("error", "response.failed"):
            raise reported(object_in(data.get("response")).get("error") or data)

    def read_whole(self, data: Json, frame: Frame) -> None:
        for item in data["output"]:
            _read_item(item, None, frame)
            if item["type"] in ("message", "reasoning") and (
                text := text_of(item.get("content") or item.get("summary"))
            ):
                frame.add_output(TextDelta("content" if item["type"] == "message" else "reasoning", text))
        _read_ending(data, frame)

    def model_of(self, data: Json) -> str:
        return super().model_of(object_in(data.get("response")) or data)

    def assemble(self, reply: Json, data: Json) -> None:
        if data.get("type") in ENDINGS:
            reply.update(data["response"])

    def splice(self, first: Json, last: Json, continued: str) -> Splice:
        return ResponsesSplice(first, last, continued)

    def error_frame(self, error: GarblegateError, last: Json | None) -> bytes:
        """The specification has the flat fields, the Python SDK needs the nested ones, and Codex the second event."""
        number = (last or {}).get("sequence_number", -1) + 1
        flat = {"type": "error", "sequence_number": number, "code": error.code, "message": error.message, "param": None}
        response = {"object": "response", "status": "failed", "output": [], "error": error.for_client()}
        failed = {"type": "response.failed", "sequence_number": number + 1, "response": response}
        return self.encode(flat | self.error_body(error)) + self.encode(failed)

    def sign_of_life(self, first: Json, last: Json) -> Json | None:
        if "response" not in first:
            return None
        return first | {"type": "response.in_progress"} | {key: last[key] for key in last.keys() & {"sequence_number"}}


def _input_items(request: Json) -> Any:
    given = request.get("input")
    return items_in(given) or [{"role": "user", "content": given}]


def _assistant_item(text: Any) -> Json:
    """llama-server refuses the short form, with no type."""
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def _read_item(item: Json, position: str | None, frame: Frame) -> None:
    if item["type"] == "reasoning":
        frame.deltas.append(HiddenReasoning())
    elif item["type"] != "message":
        name, arguments = text_of(item.get("name")), text_of(item.get("arguments") or item.get("input"))
        if item.get("action"):  # the runtime's own tools, such as a search or a shell
            arguments = dump(item["action"]).decode()
        frame.add_output(
            CallDelta(
                position,
                text_of(item.get("call_id")),
                name,
                arguments,
                restates=True,
                is_function=item["type"] == "function_call",
            )
        )


def _read_ending(response: Json, frame: Frame) -> None:
    frame.deltas.append(Finish("length" if response.get("status") == "incomplete" else "stop", may_hide_length=True))
    frame.is_final = True
