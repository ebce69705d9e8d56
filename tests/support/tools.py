"""Requests that offer tools and have called them before, in each format that has tools."""

import json


def with_tools(name, prompt, tools, exchanges=()):
    """The fields of such a request. Each of the `exchanges` is a name, its arguments as text, and the result."""
    offer, exchange = SHAPES[name]
    turns = [{"role": "user", "content": prompt}]
    for number, (tool, arguments, result) in enumerate(exchanges):
        turns += exchange(f"call{number}", tool, arguments, result)
    return {"input" if name == "responses" else "messages": turns, "tools": [offer(tool) for tool in tools]}


def _function(tool):
    return {"type": "function", "function": {"name": tool, "parameters": {"type": "object"}}}


def _chat(id, tool, arguments, result):
    call = {"id": id, "type": "function", "function": {"name": tool, "arguments": arguments}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": result}]


def _responses(id, tool, arguments, result):
    return [
        {"type": "function_call", "call_id": id, "name": tool, "arguments": arguments},
        {"type": "function_call_output", "call_id": id, "output": result},
    ]


def _messages(id, tool, arguments, result):
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": id, "name": tool, "input": json.loads(arguments)}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
    ]


SHAPES = {
    "chat": (_function, _chat),
    "responses": (lambda tool: {"type": "function", "name": tool}, _responses),
    "messages": (lambda tool: {"name": tool, "input_schema": {"type": "object"}}, _messages),
    "ollama chat": (_function, lambda id, tool, arguments, result: _chat(id, tool, json.loads(arguments), result)),
}
