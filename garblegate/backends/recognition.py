"""Finds out which runtime a back end is."""

import time

from garblegate.adapters import RUNTIMES
from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime
from garblegate.backends.backend import UNRECOGNISED, Backend
from garblegate.errors import TimedOut
from garblegate.steps import Steps

ASK_AGAIN_SECONDS = 5  # so that not every request waits for a back end that is slow to answer
# After any other status, a later request may have the credentials, or find the model loaded.
CONCLUSIVE_STATUSES = (200, 404, 405, 501)


def recognise(backend: Backend, client: BackendClient) -> Steps[Runtime]:
    if backend.runtime or time.monotonic() < backend.recognise_at:
        return backend.runtime or UNRECOGNISED
    try:
        listing = yield from client.call("GET", "/v1/models")
        for kind in RUNTIMES.values():
            runtime = kind()
            if (yield from runtime.is_behind(client, listing.json)):
                backend.note_runtime(runtime)
                backend.catalogue.note_reply(listing, runtime)
                return runtime
    except TimedOut:
        backend.recognise_at = time.monotonic() + ASK_AGAIN_SECONDS
        return UNRECOGNISED
    if listing.head.status in CONCLUSIVE_STATUSES:
        backend.note_runtime(Runtime())
    return UNRECOGNISED
