"""Reading, writing and joining JSON documents."""

import json
from collections.abc import Container
from io import StringIO
from typing import Any

import orjson

from garblegate.errors import InvalidRequest

Json = dict[str, Any]

JSON_TYPE = "application/json"
DEEPEST_REQUEST = 200


def load_request(body: bytes) -> Json:
    try:
        document = json.loads(body)  # unlike orjson, it keeps every number exact for when we write the request again
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise InvalidRequest("invalid_json", f"The request body is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InvalidRequest("invalid_json", "The request body must be a JSON object.")
    if body.count(b"{") + body.count(b"[") > DEEPEST_REQUEST:
        _check_depth(document)
    return document


def _check_depth(document: Json) -> None:
    level: list[Any] = [document]
    for _ in range(DEEPEST_REQUEST):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return
    raise _too_deep()


def _too_deep() -> InvalidRequest:
    return InvalidRequest("request_too_deep", f"The request's JSON nests more than {DEEPEST_REQUEST} levels deep.")


def load_reply(payload: bytes) -> Any:
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        # Broken runtimes send invalid UTF-8, half a surrogate pair, or NaN. The detectors must get to see it.
        return json.loads(payload.decode(errors="replace"))


def dump(document: Any) -> bytes:
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), default=StringIO.getvalue)
    return text.encode(errors="backslashreplace")  # half a surrogate pair becomes its JSON escape again


def merge(whole: Json, part: Json, joined: Container[str] = ()) -> None:
    """Fold a streamed `part` into `whole`: lists grow, strings under `joined` keys grow, other values replace."""
    for key, value in part.items():
        present = whole.get(key)
        if value is None or (value == "" and present is not None):
            whole.setdefault(key, None)
        elif isinstance(value, dict):
            if not isinstance(present, dict):
                present = whole[key] = {}
            merge(present, value, joined)
        elif isinstance(value, list) and isinstance(present, list):
            present.extend(value)
        elif isinstance(value, str) and key in joined:
            if not isinstance(present, StringIO):
                present = whole[key] = StringIO(newline="")  # adding to a string would copy it every time
            present.write(value)
        else:
            whole[key] = value


def text_of(content: Any) -> str:
    """The text in a message's content, be it a string or nested parts. Images and the like have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content") or content.get("output"))
    return content if isinstance(content, str) else ""


def objects_in(value: Any) -> list[Json]:
    """The objects in what should be a list of them. Saying that it is not is left to the runtime."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def object_in(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
