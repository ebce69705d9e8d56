"""Who may be served by a fallback. We open no door that the first back end keeps shut."""

import math
import time
from enum import Enum, auto

from garblegate.adapters.runtime import Runtime
from garblegate.errors import Unfaithful, UpstreamUnavailable
from garblegate.guard.backend import Backend
from garblegate.guard.headers import for_backend
from garblegate.guard.keys import PAST_THE_KEY_CHECK, is_refusal_of_key
from garblegate.guard.link import Link
from garblegate.guard.messages import Headers, Steps
from garblegate.guard.policy import Policy
from garblegate.guard.receiving import WholeReply
from garblegate.wire import CHAT
from garblegate.wire.base import Request

ASK_AGAIN_SECONDS = 5
NOT_LENT = "has an api_key, which off loopback is used only for a client with one of client_keys"
NOT_VOUCHED_FOR = "serves only keys that the first back end has accepted, and that one cannot be asked"


class Caller(Enum):
    OWNER = auto()
    """A program that holds the settings itself, or a client with one of `client_keys`."""
    LOCAL = auto()
    REMOTE = auto()


def admit_to_fallback(request: Request, caller: Caller, fallback: Backend, policy: Policy) -> Steps[WholeReply | None]:
    """Returns the first back end's refusal of the client's key, if any. Raises `Unfaithful` to skip the fallback."""
    first = policy.backends[0]
    if caller is Caller.REMOTE and fallback.credentials:
        raise Unfaithful(NOT_LENT)
    headers = for_backend(request.headers, first, policy)
    is_operators_key = ("Authorization", first.credentials) in headers
    if caller is Caller.OWNER or first.in_process or is_operators_key or first.keys.is_fresh(headers, request.path):
        return None
    reply = yield from _present_key(first, headers, request.path)
    if reply and is_refusal_of_key(headers, reply.head.status):
        return reply
    # Before the first back end has ever answered, a client gets only what it could reach without us.
    is_within_reach = first.keys.is_open is None and caller is Caller.LOCAL and not fallback.credentials
    if not (first.keys.recall(headers, request.path) or is_within_reach):
        raise Unfaithful(NOT_VOUCHED_FOR)
    return None


def needs_asking(policy: Policy) -> bool:
    first = policy.backends[0]
    is_in_question = len(policy.backends) > 1 and not first.in_process
    return is_in_question and not first.streams and first.keys.ask_at <= time.monotonic()


def ask_whether_open(first: Backend) -> Steps[None]:
    """While it can still be asked."""
    reply = yield from _present_key(first, [("Content-Type", "application/json")], "")
    if reply and reply.head.status in (*PAST_THE_KEY_CHECK, 401, 403):
        first.keys.is_open, first.keys.ask_at = reply.head.status in PAST_THE_KEY_CHECK, math.inf
    else:
        first.keys.ask_at = time.monotonic() + ASK_AGAIN_SECONDS


def _present_key(first: Backend, headers: Headers, path: str) -> Steps[WholeReply | None]:
    """A chat with no body generates nothing. Listings will not do, since some runtimes leave them open."""
    _, mark, query = path.partition("?")
    try:
        reply = yield from Link(first, headers).call("POST", (first.runtime or Runtime()).path_of(CHAT) + mark + query)
    except UpstreamUnavailable:
        return None
    first.keys.note_reply(headers, path, reply.head.status)
    return reply
