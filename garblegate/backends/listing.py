"""Asks a back end which models it has. That generates nothing, and loads no model."""

import time

from garblegate.adapters.client import BackendClient
from garblegate.backends.backend import Backend
from garblegate.backends.recognition import recognise
from garblegate.errors import UpstreamUnavailable
from garblegate.steps import Steps
from garblegate.wire.receiving import WholeReply


def learn_models(backend: Backend, client: BackendClient) -> Steps[WholeReply | None]:
    """Returns its reply. None if it gave none, or if the question would have ended one of its streams."""
    if backend.may_be_disturbed():
        return None
    began = time.monotonic()
    try:
        runtime = yield from recognise(backend, client)
        reply = yield from client.call("GET", runtime.listing_path)
    except UpstreamUnavailable:
        return None
    finally:
        backend.catalogue.note_asked(time.monotonic() - began)
    if reply.head.status == 200 and "data" in reply.json:
        backend.catalogue.note_listing(reply.json, runtime)
    return reply
