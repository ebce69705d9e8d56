"""Which headers cross the proxy."""

from collections.abc import Iterable

from garblegate.guard.messages import Headers

# RFC 9110, section 7.6.1.
HOP_BY_HOP = {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer"}
HOP_BY_HOP |= {"transfer-encoding", "upgrade"}
OF_THE_BODY = {"content-length", "content-encoding"}
# Any other header may be a credential that was meant for the first back end.
FOR_ANY_BACKEND = {"accept", "user-agent", "origin", "sec-fetch-site", "anthropic-version", "anthropic-beta"}


def end_to_end(headers: Iterable[tuple[str, str]], also_drop: Iterable[str] = ()) -> Headers:
    headers = list(headers)
    listed = [
        name.strip().lower() for key, names in headers if key.lower() == "connection" for name in names.split(",")
    ]
    dropped = HOP_BY_HOP.union(listed, also_drop)
    return [(key, value) for key, value in headers if key.lower() not in dropped]


def for_backend(headers: Headers, primary: bool) -> Headers:
    if primary:
        kept = end_to_end(headers, {*OF_THE_BODY, "content-type", "accept-encoding", "expect"})
    else:
        kept = [(key, value) for key, value in headers if key.lower() in FOR_ANY_BACKEND or key.lower() == "host"]
    return [*kept, ("Content-Type", "application/json"), ("Accept-Encoding", "identity")]


def for_client(headers: Headers, content_type: str = "") -> Headers:
    """A back end's headers, for a body that we frame ourselves and may have given another type."""
    kept = end_to_end(headers, OF_THE_BODY)
    if not content_type or any(key.lower() == "content-type" and value.startswith(content_type) for key, value in kept):
        return kept
    return [*end_to_end(kept, {"content-type"}), ("Content-Type", content_type)]
