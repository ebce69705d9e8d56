"""Asks a back end which models it has, and so whether it is there."""

import time

from garblegate.adapters.client import BackendClient
from garblegate.backends.backend import Backend
from garblegate.backends.recognition import recognise
from garblegate.errors import TimedOut, UpstreamUnavailable
from garblegate.steps import Steps
from garblegate.wire.receiving import WholeReply


def learn_models(backend: Backend, client: BackendClient, is_poll: bool = True) -> Steps[WholeReply | None]:
    """Returns its reply. None if it gave none, or if the question would have ended one of its streams.

    It is no poll if it is asked with a client's key, whose refusal says nothing of the back end.
    """
    if backend.may_be_disturbed():
        return None
    began = time.monotonic()
    try:
        runtime = yield from recognise(backend, client)
        is_listed = backend.catalogue.listing is not None
        reply = yield from client.call("GET", (is_listed and runtime.harmless_path) or runtime.listing_path)
    except UpstreamUnavailable as failure:
        backend.condition.note_failure(failure.message, isinstance(failure, TimedOut))
        return None
    finally:
        backend.catalogue.note_asked(time.monotonic() - began)
    if is_poll:
        backend.condition.note_poll(reply.head.status)
    backend.catalogue.note_reply(reply, runtime)
    return reply
