"""Who may be served by a back end after the first. We open no door that the first keeps shut."""

from garblegate.backends.backend import UNRECOGNISED
from garblegate.backends.keys import REFUSALS, is_past_the_key_check, present_key
from garblegate.errors import Unfaithful, UpstreamUnavailable
from garblegate.exchange.route import Caller, Route, Target
from garblegate.steps import Steps, header
from garblegate.wire import CHAT
from garblegate.wire.receiving import WholeReply

NEEDS_CLIENT_KEY = "has an api_key, which off loopback is used only for a client with one of client_keys"
KEY_NOT_CHECKED = "serves only keys that the first back end has accepted, and that one cannot be asked"


def admit_to_fallback(route: Route, fallback: Target, path: str) -> Steps[WholeReply | None]:
    """Returns the first back end's refusal of the client's key, if any. Raises `Unfaithful` to skip the fallback."""
    if route.caller is Caller.REMOTE and fallback.backend.credentials:
        raise Unfaithful(NEEDS_CLIENT_KEY)
    refusal = yield from check_key(route, path, may_serve_unknown=not fallback.backend.credentials)
    if route.is_foreign_page and not refusal:
        yield from _check_page(fallback)
    return refusal


def _check_page(fallback: Target) -> Steps[None]:
    """The browser asked the first back end whether this page may call it, and not this one."""
    asking = [("Access-Control-Request-Method", "POST"), ("Access-Control-Request-Headers", "content-type")]
    client, path = fallback.backend.client(fallback.headers), (fallback.backend.runtime or UNRECOGNISED).path_of(CHAT)
    try:
        reply = yield from client.call("OPTIONS", path, more_headers=asking)
    except UpstreamUnavailable as failure:
        raise Unfaithful(failure.message) from None
    if reply.head.get("access-control-allow-origin") not in ("*", header(fallback.headers, "origin") or "*"):
        raise Unfaithful("does not take requests from this web page")


def check_key(route: Route, path: str, may_serve_unknown: bool) -> Steps[WholeReply | None]:
    """`may_serve_unknown` is about a local client, before the first back end has ever answered."""
    first, headers = route.first.backend, route.first.headers
    uses_own_key = bool(first.credentials) and not route.is_foreign_page
    needs_no_key = route.caller is Caller.OWNER or first.in_process or uses_own_key
    if needs_no_key or first.keys.is_fresh(headers, path):
        return None
    reply = yield from present_key(first.client(headers), first.runtime or UNRECOGNISED, path)
    if reply and reply.head.status in REFUSALS:
        first.keys.note_refused(headers, path)
        return reply
    if (reply and is_past_the_key_check(reply)) or first.keys.was_accepted(headers, path):
        first.keys.note_accepted(headers, path)  # also so that not every request waits for a back end that is down
        return None
    # Before the first back end has ever answered, a client gets only what it could reach without us.
    if first.keys.is_open is not None or route.caller is Caller.REMOTE or not may_serve_unknown:
        raise Unfaithful(KEY_NOT_CHECKED)
    return None
