"""Who may be served by a fallback. We open no door that the home back end keeps shut."""

from garblegate.backends.backend import UNRECOGNISED
from garblegate.backends.keys import is_refusal_of_key, present_key
from garblegate.errors import Unfaithful
from garblegate.exchange.route import Caller, Route, Target
from garblegate.steps import Steps
from garblegate.wire.receiving import WholeReply

NOT_LENT = "has an api_key, which off loopback is used only for a client with one of client_keys"
NOT_VOUCHED_FOR = "serves only keys that the first back end has accepted, and that one cannot be asked"


def admit_to_fallback(route: Route, fallback: Target, path: str) -> Steps[WholeReply | None]:
    """Returns the home back end's refusal of the client's key, if any. Raises `Unfaithful` to skip the fallback."""
    if route.caller is Caller.REMOTE and fallback.backend.credentials:
        raise Unfaithful(NOT_LENT)
    home, headers = route.home.backend, route.home.headers
    needs_no_key = route.caller is Caller.OWNER or home.in_process or ("Authorization", home.credentials) in headers
    if needs_no_key or home.keys.is_fresh(headers, path):
        return None
    reply = yield from present_key(home.client(headers), home.runtime or UNRECOGNISED, path)
    if reply:
        home.keys.note_reply(headers, path, reply.head.status)
        if is_refusal_of_key(headers, reply.head.status):
            return reply
    # Before the home back end has ever answered, a client gets only what it could reach without us.
    is_within_reach = home.keys.is_open is None and route.caller is Caller.LOCAL and not fallback.backend.credentials
    if not (home.keys.recall(headers, path) or is_within_reach):
        raise Unfaithful(NOT_VOUCHED_FOR)
    return None
