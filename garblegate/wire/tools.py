"""What a request says of tools, in any format: which it offers, and which calls its history ends in."""

import json
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

from garblegate.wire.documents import Json, dump, object_in, objects_in, texts_in
from garblegate.wire.prompts import role_of
from garblegate.wire.spans import LongString

CallKey = tuple[str, str]
"""A name, and arguments in one spelling."""


def offered_names(request: Json) -> set[str]:
    return set(_names_in(request.get("tools"))) | set(_names_in(request.get("functions")))


def _names_in(tools: Any) -> Iterator[str]:
    for tool in objects_in(tools):
        name = str((object_in(tool.get("function") or tool.get("custom")) or tool).get("name", ""))
        yield name
        for member in objects_in(tool.get("tools")):  # of a namespace
            yield from (prefix + str(member.get("name")) for prefix in ("", name, f"{name}.", f"{name}__"))


def key_of_call(name: Any, arguments: Any) -> CallKey:
    if isinstance(arguments, LongString):
        arguments = arguments.text()
    spelled = arguments if isinstance(arguments, str) else dump(arguments).decode()
    try:
        return str(name), json.dumps(json.loads(spelled or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return str(name), spelled


def stuck_call(request: Json, times: int) -> CallKey | None:
    """The call that the last so many in the history all are, if they all had one result too."""
    calls, results = deque[Json](maxlen=times), deque[Json](maxlen=times)
    for message in objects_in(request.get("messages") or request.get("input")):
        if role_of(message) == "tool":
            blocks = [part for part in objects_in(message.get("content")) if part.get("type") == "tool_result"]
            results.extend(blocks or [message])
        else:
            calls.extend(_calls_in(message))
    if len(calls) < times or len(results) < times:
        return None
    keys = {key_of_call(call.get("name"), call.get("arguments", call.get("input"))) for call in calls}
    is_stuck = len(keys) == 1 and len({dump(list(texts_in(result))) for result in results}) == 1
    return keys.pop() if is_stuck else None


def _calls_in(message: Json) -> Iterator[Json]:
    for call in objects_in(message.get("tool_calls")):
        yield object_in(call.get("function"))
    for part in chain([message], objects_in(message.get("content"))):
        if part.get("type") in ("tool_use", "function_call", "custom_tool_call"):
            yield part
