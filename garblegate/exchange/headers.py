"""Which headers cross the proxy."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import quote

from garblegate.backends.backend import Backend
from garblegate.steps import Headers, header
from garblegate.wire.documents import JSON_TYPE

MODE_HEADER = "x-garblegate-mode"
# RFC 9110, section 7.6.1.
HOP_BY_HOP = {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer"}
HOP_BY_HOP |= {"transfer-encoding", "upgrade", "expect", MODE_HEADER}
KEY_HEADERS = {"authorization", "x-api-key"}
LONGEST_NAME = 256  # characters. A back end chooses the name of its model, and clients limit the size of headers
OF_THE_BODY = {"content-length", "content-encoding"}
# Given a conversation id, llama-server generates on after a disconnect, and lets the client fetch what we cut.
NOT_WHILE_GUARDING = {*OF_THE_BODY, "content-type", "accept-encoding", "x-conversation-id"}
# Any other header may be a credential that was meant for the first back end.
FOR_ANY_BACKEND = {"host", "origin", "sec-fetch-site", "accept", "user-agent", "anthropic-version", "anthropic-beta"}


def end_to_end(headers: Headers, also_drop: Iterable[str] = ()) -> Headers:
    dropped = HOP_BY_HOP.union(header(headers, "connection").lower().replace(",", " ").split(), also_drop)
    return [(key, value) for key, value in headers if key.lower() not in dropped]


def is_same_origin(headers: Headers) -> bool:
    return header(headers, "origin").partition("://")[2].lower() == header(headers, "host").lower() != ""


def is_foreign_page(headers: Headers, allowed_origins: Sequence[str]) -> bool:
    """Whether a browser sent this for a page that is neither ours nor allowed."""
    if origin := header(headers, "origin"):
        return not is_same_origin(headers) and origin not in allowed_origins
    return header(headers, "sec-fetch-site") in ("cross-site", "same-site")


def with_credentials(headers: Headers, backend: Backend, is_foreign: bool) -> Headers:
    """A foreign page does not get to borrow them."""
    if not backend.credentials or is_foreign:
        return headers
    return [*end_to_end(headers, KEY_HEADERS), ("Authorization", backend.credentials)]


def for_first(headers: Headers, backend: Backend, is_foreign: bool) -> Headers:
    kept = end_to_end(headers, NOT_WHILE_GUARDING)
    return with_credentials(kept + _describe_body(headers, is_foreign), backend, is_foreign)


def for_fallback(headers: Headers, backend: Backend, is_foreign: bool) -> Headers:
    kept = [(key, value) for key, value in headers if key.lower() in FOR_ANY_BACKEND]
    return with_credentials(kept + _describe_body(headers, is_foreign), backend, is_foreign)


def _describe_body(headers: Headers, is_foreign: bool) -> Headers:
    # A foreign page needs leave to send JSON's content type, and we must not give it.
    content_type = (header(headers, "content-type") or "text/plain") if is_foreign else JSON_TYPE
    return [("Content-Type", content_type), ("Accept-Encoding", "identity")]


def for_client(headers: Headers, content_type: str = "") -> Headers:
    """A back end's headers, for a body that we frame ourselves and may have given another type."""
    if not content_type or header(headers, "content-type").startswith(content_type):
        return end_to_end(headers, OF_THE_BODY)
    return [*end_to_end(headers, {*OF_THE_BODY, "content-type"}), ("Content-Type", content_type)]


def own_headers(request_id: str, **facts: str) -> Headers:
    """Those that are not empty. Any may hold a name that a client or a back end chose."""
    named = [(f"x-garblegate-{name.replace('_', '-')}", value[:LONGEST_NAME]) for name, value in facts.items() if value]
    return [("x-garblegate-request-id", request_id), *((name, _escaped(value)) for name, value in named)]


@lru_cache
def _escaped(name: str) -> str:
    return quote(name, "/:@, ", errors="replace")
