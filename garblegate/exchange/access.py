"""Who may be served by a fallback. We open no door that the home back end keeps shut."""

from garblegate.backends.backend import UNRECOGNISED
from garblegate.backends.keys import REFUSALS, is_past_the_key_check, present_key
from garblegate.errors import Unfaithful
from garblegate.exchange.route import Caller, Route, Target
from garblegate.steps import Steps
from garblegate.wire.receiving import WholeReply

NEEDS_CLIENT_KEY = "has an api_key, which off loopback is used only for a client with one of client_keys"
KEY_NOT_CHECKED = "serves only keys that the first back end has accepted, and that one cannot be asked"


def admit_to_fallback(route: Route, fallback: Target, path: str) -> Steps[WholeReply | None]:
    """Returns the home back end's refusal of the client's key, if any. Raises `Unfaithful` to skip the fallback."""
    if route.caller is Caller.REMOTE and fallback.backend.credentials:
        raise Unfaithful(NEEDS_CLIENT_KEY)
    home, headers = route.home.backend, route.home.headers
    uses_own_key = bool(home.credentials) and not route.is_foreign_page
    needs_no_key = route.caller is Caller.OWNER or home.in_process or uses_own_key
    if needs_no_key or home.keys.is_fresh(headers, path):
        return None
    reply = yield from present_key(home.client(headers), home.runtime or UNRECOGNISED, path)
    if reply and reply.head.status in REFUSALS:
        home.keys.note_refused(headers, path)
        return reply
    if (reply and is_past_the_key_check(reply)) or home.keys.was_accepted(headers, path):
        home.keys.note_accepted(headers, path)  # also so that not every request waits for a back end that is down
        return None
    # Before the home back end has ever answered, a client gets only what it could reach without us.
    if home.keys.is_open is not None or route.caller is Caller.REMOTE or fallback.backend.credentials:
        raise Unfaithful(KEY_NOT_CHECKED)
    return None
