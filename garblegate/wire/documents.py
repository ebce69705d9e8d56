"""Reading, writing and joining JSON documents. Any large value in one may be a `Span`."""

import json
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator, Mapping
from io import StringIO
from itertools import chain
from typing import Any

import orjson

from garblegate.errors import InvalidRequest
from garblegate.steps import Body, Buffer
from garblegate.wire.spans import OPENING, PIECE, LongArray, LongObject, LongString, Span, marks_in, parse

Json = dict[str, Any]

JSON_TYPE = "application/json"
DEEPEST_REQUEST = 200
MOST_CONTAINERS = 100_000  # objects and arrays. An agent's history of a thousand turns has about 10,000
MOST_MARKS = 4_000_000  # commas and brackets. A prompt that is given as token numbers has one for each
LARGE_REPLY = 1 << 20  # bytes


def load_request(body: Buffer) -> Json:
    if len(body) > PIECE:
        view = memoryview(body)[len(BOM_UTF8) if body[:3] == BOM_UTF8 else 0 :]
        _check_shape(view)
        document = parse(view)
    else:
        body = bytes(body)
        if body.count(b"{") + body.count(b"[") > DEEPEST_REQUEST:
            _check_shape(memoryview(body))
        document = json.loads(body)  # unlike orjson, it keeps every number exact for when we write the request again
    if not isinstance(document, Mapping):
        raise InvalidRequest("invalid_json", "The request body must be a JSON object.")
    return object_in(document)


def _check_shape(view: memoryview) -> None:
    containers = all_marks = 0
    for marks in marks_in(view):
        containers += int((marks.kinds == OPENING).sum())
        all_marks += len(marks.kinds)
        if marks.depths.max() > DEEPEST_REQUEST:
            message = f"The request's JSON nests more than {DEEPEST_REQUEST} levels deep."
            raise InvalidRequest("request_too_deep", message)
        if containers > MOST_CONTAINERS or all_marks > MOST_MARKS:
            message = f"The request's JSON has over {MOST_CONTAINERS:,} objects and arrays, or {MOST_MARKS:,} values."
            raise InvalidRequest("request_too_large", message, 413)


def load_reply(payload: Buffer) -> Any:
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        # Broken runtimes send invalid UTF-8, half a surrogate pair, or NaN. The detectors must get to see it.
        return json.loads(str(payload, "utf-8", "replace"))


def load_whole_reply(body: Buffer) -> Any:
    """As `load_reply`, but with spans for the large parts of a large one."""
    if len(body) <= LARGE_REPLY:
        return load_reply(body)
    reply = parse(memoryview(body))
    return reply.fields if isinstance(reply, LongObject) else reply


def has_spans(document: Json) -> bool:
    return any(isinstance(value, Span) for value in document.values())


def dump(document: Any) -> bytes:
    return as_bytes(as_body(document))


def as_bytes(body: Body) -> bytes:
    return body if isinstance(body, bytes) else b"".join(body)


def as_body(document: Any) -> Body:
    try:
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), default=_plain)
    except _HasSpan:
        return list(_buffers_of(document))
    return text.encode(errors="backslashreplace")  # half a surrogate pair becomes its JSON escape again


class _HasSpan(Exception):
    pass


def _plain(value: Any) -> str:
    if isinstance(value, Span):
        raise _HasSpan
    return StringIO.getvalue(value)


def _buffers_of(value: Any) -> Iterator[Buffer]:
    if isinstance(value, Span):
        yield value.view
    elif isinstance(value, dict):
        yield from _enclosed(b"{", ([dump(key) + b":", *buffers_in(as_body(value[key]))] for key in value), b"}")
    else:
        yield from _enclosed(b"[", (buffers_in(as_body(item)) for item in value), b"]")


def _enclosed(opening: bytes, members: Iterable[list[Buffer]], closing: bytes) -> Iterator[Buffer]:
    yield opening
    for number, member in enumerate(members):
        if number:
            yield b","
        yield from member
    yield closing


def buffers_in(body: Body) -> list[Buffer]:
    return [body] if isinstance(body, bytes) else body


def pieces_of(buffers: Iterable[Buffer]) -> Iterator[memoryview]:
    """In sizes that can be copied without keeping anyone waiting."""
    for buffer in buffers:
        view = memoryview(buffer)
        for start in range(0, len(view), PIECE):
            yield view[start : start + PIECE]


def packed(items: Iterable[Any]) -> Any:
    """An array of these: a list if they are few and short, and otherwise a span."""
    return _parse_buffers(_enclosed(b"[", (buffers_in(as_body(item)) for item in items), b"]"))


def joined(texts: Iterable[str | LongString], separator: str = "") -> Any:
    """One string of these: plain if they all are, and otherwise a span."""
    texts = list(texts)
    plain = [text for text in texts if isinstance(text, str)]
    if len(plain) == len(texts):
        return separator.join(plain)
    if len(texts) == 1:
        return texts[0]
    buffers: list[Buffer] = []
    for text in texts:
        spelled = text.view if isinstance(text, LongString) else dump(text)
        buffers += [dump(separator)[1:-1], spelled[1:-1]]
    return _parse_buffers([b'"', *buffers[1:], b'"'])


def quoted(value: Any) -> Any:
    """The JSON of `value`, as a string."""
    body = as_body(value)
    if isinstance(body, bytes):
        return body.decode()
    spaces = bytes.maketrans(b"\t\n\r", b"   ")
    escaped = (bytes(part).replace(b"\\", b"\\\\").replace(b'"', b'\\"').translate(spaces) for part in pieces_of(body))
    return _parse_buffers(chain([b'"'], escaped, [b'"']))


def _parse_buffers(buffers: Iterable[Buffer]) -> Any:
    whole = bytearray()
    for piece in pieces_of(buffers):
        whole += piece
    return parse(memoryview(whole))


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


def texts_in(content: Any) -> Iterator[str | LongString]:
    """The texts in a message's content, be it a string or nested parts. Images and the like have none."""
    if isinstance(content, str | LongString):
        if content:
            yield content
    elif isinstance(content, Mapping):
        yield from texts_in(content.get("text") or content.get("content") or content.get("output"))
    elif isinstance(content, list | LongArray | Iterator):
        for part in content:
            if type(part) is not int:  # a prompt may be a million token numbers
                yield from texts_in(part)


def text_of(content: Any) -> str:
    if type(content) is str:
        return content
    return "\n".join(text if isinstance(text, str) else text.text() for text in texts_in(content))


def items_in(value: Any) -> Iterable[Any]:
    """The items of what should be an array. Saying that it is not is left to the runtime."""
    return value if isinstance(value, list | LongArray) else ()


def objects_in(value: Any) -> Iterator[Json]:
    return (object_in(item) for item in items_in(value) if isinstance(item, dict | LongObject))


def last_object_in(value: Any) -> Json:
    items = value.last_items() if isinstance(value, LongArray) else list(items_in(value))
    return object_in(items[-1]) if items else {}


def object_in(value: Any) -> Json:
    if isinstance(value, dict):
        return value
    return value.fields if type(value) is LongObject else {}
