"""Each model's window, asked of its runtime now and then."""

import time

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime, Window
from garblegate.backends.backend import Backend, remember
from garblegate.steps import Steps

HOLDS_FOR_SECONDS = 10  # a runtime may load a model anew, with another window, without dropping a connection


def learn_window(backend: Backend, runtime: Runtime, client: BackendClient, model: str) -> Steps[Window]:
    key, now = backend.key_of(model), time.monotonic()
    until, window = backend.windows.get(key, (0, None))
    if window is None or until < now:
        if window:
            remember(backend.windows, key, (now + HOLDS_FOR_SECONDS, window))  # others use this while we ask
        window = yield from runtime.window(client, model)
        remember(backend.windows, key, (now + HOLDS_FOR_SECONDS, window))
    return window


def forget_window(backend: Backend, model: str) -> None:
    backend.windows.pop(backend.key_of(model), None)
