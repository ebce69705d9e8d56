"""A request and a stream in each format, shaped like those of llama-server and Ollama."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from garblegate.steps import Head
from tests.support import chat
from tests.support.chat import DONE, event
from tests.support.scripted import STREAM, play
from tests.support.texts import pieces

LINES = Head(200, [("Content-Type", "application/x-ndjson")])
ASKING = [{"role": "user", "content": "Why is the sky blue?"}]


def named(type, **fields):
    return f"event: {type}\n".encode() + event({"type": type, **fields})


def line(**fields):
    return json.dumps({"model": "m", "done": False, **fields}, ensure_ascii=False).encode() + b"\n"


def completions(text, reasoning=""):
    parts = [*((piece, None) for piece in pieces(text)), ("", "stop")]
    return [*(event({"id": "a", "choices": [{"index": 0, "text": t, "finish_reason": f}]}) for t, f in parts), DONE]


def responses(text, reasoning=""):
    items, events = [], [("response.created", {"response": {"id": f"r{len(text)}", "model": "m", "output": []}})]
    for kind, part, said in (("reasoning", "reasoning_text", reasoning), ("message", "output_text", text)):
        if said:
            where = {"output_index": len(items), "item_id": kind, "content_index": 0}
            items.append({"type": kind, "id": kind, "content": [{"type": part, "text": said}]})
            events.append(("response.output_item.added", {**where, "item": {**items[-1], "content": []}}))
            events.append(("response.content_part.added", {**where, "part": {"type": part, "text": ""}}))
            events += [(f"response.{part}.delta", {**where, "delta": piece, "logprobs": []}) for piece in pieces(said)]
    events.append(("response.completed", {"response": {"id": f"r{len(text)}", "status": "completed", "output": items}}))
    return [named(type, **fields, sequence_number=number) for number, (type, fields) in enumerate(events)]


def messages(text, reasoning=""):
    message = {
        "id": "a",
        "type": "message",
        "role": "assistant",
        "content": [],
        "usage": {"input_tokens": 5, "output_tokens": 0},
    }
    frames = [named("message_start", message=message)]
    for index, (kind, said) in enumerate(pair for pair in (("thinking", reasoning), ("text", text)) if pair[1]):
        frames.append(named("content_block_start", index=index, content_block={"type": kind, kind: ""}))
        frames += [
            named("content_block_delta", index=index, delta={"type": f"{kind}_delta", kind: p}) for p in pieces(said)
        ]
        frames.append(named("content_block_stop", index=index))
    return [
        *frames,
        named("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 7}),
        named("message_stop"),
    ]


def ollama_chat(text, reasoning=""):
    parts = [*({"thinking": piece} for piece in pieces(reasoning)), *({"content": piece} for piece in pieces(text))]
    frames = [line(message={"role": "assistant", "content": "", **part}) for part in parts]
    return [
        *frames,
        line(
            message={"role": "assistant", "content": ""},
            done=True,
            done_reason="stop",
            prompt_eval_count=5,
            eval_count=7,
        ),
    ]


def ollama_generate(text, reasoning=""):
    frames = [line(response="", thinking=piece) for piece in pieces(reasoning)] + [
        line(response=p) for p in pieces(text)
    ]
    return [*frames, line(response="", done=True, done_reason="stop")]


def llama(text, reasoning=""):
    return [*(event({"content": piece, "stop": False}) for piece in pieces(text)), event({"content": "", "stop": True})]


@dataclass
class Dialect:
    path: str
    request: dict
    stream: Callable
    text_of_whole: Callable
    runtime: str = "llama-server"

    @property
    def head(self):
        return LINES if self.runtime == "ollama" else STREAM

    def play(self, *replies, stream=True, **options):
        options.setdefault("backends", [self.runtime] * len(replies))
        replies = [reply if isinstance(reply[0], Head) else [self.head, *reply] for reply in replies]
        return play({"model": "m", **self.request, "stream": stream}, *replies, path=self.path, **options)


DIALECTS = {
    "chat": Dialect(
        "/v1/chat/completions", {"messages": ASKING}, chat.stream, lambda r: r["choices"][0]["message"]["content"]
    ),
    "completions": Dialect("/v1/completions", {"prompt": "The sky"}, completions, lambda r: r["choices"][0]["text"]),
    "responses": Dialect(
        "/v1/responses", {"input": "Why?"}, responses, lambda r: r["output"][-1]["content"][0]["text"]
    ),
    "messages": Dialect("/v1/messages", {"messages": ASKING}, messages, lambda r: r["content"][-1]["text"]),
    "ollama chat": Dialect("/api/chat", {"messages": ASKING}, ollama_chat, lambda r: r["message"]["content"], "ollama"),
    "ollama generate": Dialect("/api/generate", {"prompt": "Why?"}, ollama_generate, lambda r: r["response"], "ollama"),
    "completion": Dialect("/completion", {"prompt": "The sky"}, llama, lambda r: r["content"]),
    "infill": Dialect("/infill", {"input_prefix": "The sky"}, llama, lambda r: r["content"]),
}


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def chat_calls(calls):
    frames = []
    for index, (name, arguments) in enumerate(calls):
        frames += chat.call_deltas(as_text(arguments), index, name)
    return [*frames, *chat.ending("tool_calls")]


def responses_calls(calls):
    frames = responses("")[:-1]
    for index, (name, arguments) in enumerate(calls):
        item = {"type": "function_call", "id": f"fc{index}", "call_id": f"call{index}", "name": name}
        text, where = as_text(arguments), {"output_index": index, "item_id": item["id"]}
        frames.append(named("response.output_item.added", output_index=index, item={**item, "arguments": ""}))
        frames += [named("response.function_call_arguments.delta", **where, delta=piece) for piece in pieces(text)]
        frames.append(named("response.output_item.done", output_index=index, item={**item, "arguments": text}))
    return [*frames, responses("")[-1]]


def messages_calls(calls):
    frames = messages("")[:1]
    for index, (name, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": f"call{index}", "name": name, "input": {}}
        parts = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(as_text(arguments))]
        frames.append(named("content_block_start", index=index, content_block=block))
        frames += [named("content_block_delta", index=index, delta=part) for part in parts]
        frames.append(named("content_block_stop", index=index))
    return [*frames, *messages("")[1:]]


def ollama_calls(calls):
    functions = [{"function": {"name": name, "arguments": json.loads(as_text(arguments))}} for name, arguments in calls]
    return [*(line(message={"tool_calls": [function]}) for function in functions), *ollama_chat("")]


CALLS = {"chat": chat_calls, "responses": responses_calls, "messages": messages_calls, "ollama chat": ollama_calls}
"""For each format that has tool calls, the stream of these pairs of a name and arguments."""


def whole_chat(text, calls):
    made = [{"type": "function", "function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    return {"choices": [{"message": {"content": text, "tool_calls": made}, "finish_reason": "stop"}]}


def whole_response(text, calls):
    made = [{"type": "function_call", "name": name, "arguments": arguments} for name, arguments in calls]
    return {"status": "completed", "output": [{"type": "message", "content": [{"text": text}]}, *made]}


def whole_message(text, calls):
    made = [{"type": "tool_use", "name": name, "input": json.loads(arguments)} for name, arguments in calls]
    return {"content": [{"type": "text", "text": text}, *made], "stop_reason": "end_turn"}


def whole_ollama_chat(text, calls):
    made = [{"function": {"name": name, "arguments": json.loads(arguments)}} for name, arguments in calls]
    return {"message": {"content": text, "tool_calls": made}, "done": True, "done_reason": "stop"}


WHOLE_REPLIES = dict(zip(CALLS, (whole_chat, whole_response, whole_message, whole_ollama_chat), strict=True))
