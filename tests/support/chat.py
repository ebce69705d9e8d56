"""Chat Completions traffic, as llama-server frames it."""

import json

from tests.support.texts import pieces

DONE = b"data: [DONE]\n\n"


def event(document):
    return b"data: " + json.dumps(document, ensure_ascii=False).encode() + b"\n\n"


def chunk(delta, finish=None, index=0, id="a"):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return event(
        {"id": id, "object": "chat.completion.chunk", "created": 1, "model": f"model-{id}", "choices": [choice]}
    )


def deltas(text, field="content", **options):
    return [chunk({field: piece}, **options) for piece in pieces(text)]


def call_deltas(arguments, call=0, name="save"):
    opening = {"index": call, "id": f"call{call}", "type": "function", "function": {"name": name, "arguments": ""}}
    rest = [{"index": call, "function": {"arguments": piece}} for piece in pieces(arguments)]
    return [chunk({"tool_calls": [part]}) for part in (opening, *rest)]


def ending(finish="stop", id="a"):
    usage = {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12}
    return [chunk({}, finish, id=id), event({"id": id, "choices": [], "usage": usage}), DONE]


def stream(text, finish="stop", id="a", reasoning=""):
    opening = chunk({"role": "assistant", "content": None}, id=id)
    return [opening, *deltas(reasoning, "reasoning_content", id=id), *deltas(text, id=id), *ending(finish, id)]


def request(prompt="Why is the sky blue?", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}], **fields}


def documents(body):
    return [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: {")]


def shown(body, field="content"):
    choices = [choice for document in documents(body) for choice in document.get("choices", [])]
    return "".join(choice["delta"].get(field) or "" for choice in choices)
