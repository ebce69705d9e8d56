"""A client's request, as it came and as it was understood."""

from dataclasses import dataclass, replace

from garblegate.detectors.api import Context
from garblegate.errors import InvalidRequest
from garblegate.steps import Buffer, Headers
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, load_request, object_in
from garblegate.wire.prompts import ends_in_tool_result, offers_tools

STOP_FIELDS = ("stop", "stop_sequences", "stop_token_ids")


@dataclass(slots=True)
class Request:
    """Nothing changes it. Each attempt makes its own version for its back end."""

    format: Format
    path: str
    headers: Headers
    body: Buffer
    document: Json
    context: Context
    stream: bool
    choices: int
    has_stop_sequences: bool
    follows_tool_result: bool
    hides_reasoning: bool


def read_request(wire: Format, path: str, headers: Headers, body: Buffer) -> Request:
    """Raises `InvalidRequest` if the body is no JSON object. Any other mistake in it is for the runtime to name."""
    try:
        document = load_request(body)
        context, has_tools = wire.context(document), offers_tools(document)
        return Request(
            wire,
            path,
            headers,
            body,
            document,
            replace(context, offers_tools=True) if has_tools else context,
            stream=wire.streams_by_default if document.get("stream") is None else bool(document["stream"]),
            choices=wire.count_choices(document),
            has_stop_sequences=any(map(wire.sampling(document).get, STOP_FIELDS)),
            follows_tool_result=ends_in_tool_result(document.get("messages") or document.get("input")),
            hides_reasoning=_hides_reasoning(document),
        )
    except (ValueError, RecursionError) as error:
        raise not_json(error) from None


def not_json(error: Exception) -> InvalidRequest:
    return InvalidRequest("invalid_json", f"The request body is not valid JSON: {error}.")


def _hides_reasoning(document: Json) -> bool:
    """As vLLM and OpenRouter are asked to."""
    return document.get("include_reasoning") is False or bool(object_in(document.get("reasoning")).get("exclude"))
