"""The context window: no prompt is cut off in silence, and no answer runs past what the model was trained for."""

import math
import string
import time

from garblegate.adapters.recognition import recognise
from garblegate.adapters.runtime import Runtime, Window
from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.hooks import PreflightCheck
from garblegate.errors import ContextLengthExceeded
from garblegate.guard.backend import remember
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.messages import Steps
from garblegate.wire.documents import LARGE_REPLY, Buffer

WINDOW_HOLDS_FOR = 10  # seconds
TEMPLATE_TOKENS = 64
WORDY = (string.ascii_letters + " ").encode()
NEAR = 0.5  # random letters take twice the tokens that the estimate gives them
EDGE = 0.1  # of the window
CHARACTERS_A_TOKEN = 3.5


def estimate_tokens(body: Buffer) -> int:
    """On the high side for any language. It decides when to count, and never refuses a request."""
    if len(body) > LARGE_REPLY:
        return len(body)
    others = len(bytes(body).translate(None, WORDY))
    return TEMPLATE_TOKENS + round((len(body) - others) / 3.5 + 0.8 * others)


def check_window(request: Dispatch) -> Steps[None]:
    runtime = yield from recognise(request.link)
    window = yield from _learn_window(request, runtime)
    backend = request.backend
    if window.answer_limit and request.format.stated_limit(request.document) is None:
        request.limit = window.answer_limit
    # Beyond the first, text is lost. Beyond the second, answers turn fluently wrong.
    trusted = _smallest(backend.trained_window or window.trained, backend.context_window)
    limit = _smallest(window.loaded, trusted)
    if (near := NEAR * min(limit, window.may_be_as_small_as)) == math.inf:
        return
    estimate = estimate_tokens(request.request.body) + request.prefilled_tokens
    tokens = estimate if estimate < near else (yield from runtime.count(request.link, request.format, request.document))
    if tokens is None:
        return
    if tokens >= (limit if window.certain else trusted) or tokens == math.inf:
        yield from _handle_overflow(request, runtime, tokens, trusted)
    elif trusted < math.inf:
        if trusted < (window.loaded or math.inf) or runtime.shifts:
            request.limit_output(int(trusted - tokens))
        request.inform(window=int(trusted), room=int(trusted - tokens))


def _handle_overflow(request: Dispatch, runtime: Runtime, tokens: float, trusted: float) -> Steps[None]:
    if runtime.is_asked_to_truncate(request.document):
        request.truncated = "as requested"
        return
    request.backend.windows.pop(request.backend.key_of(request.model), None)  # counting may have loaded the model
    loaded = (yield from _learn_window(request, runtime)).loaded
    if (loaded or math.inf) <= trusted and (
        yield from runtime.fits_without_old_turns(request.link, request.format, request.document)
    ):
        request.truncated = "old turns"
        return
    limit = _smallest(loaded, trusted)
    raise ContextLengthExceeded(int(tokens) if tokens < math.inf else None, int(limit) if limit < math.inf else None)


def _learn_window(request: Dispatch, runtime: Runtime) -> Steps[Window]:
    backend, key, now = request.backend, request.backend.key_of(request.model), time.monotonic()
    until, window = backend.windows.get(key, (0, None))
    if window is None or until < now:
        if window:
            remember(backend.windows, key, (now + WINDOW_HOLDS_FOR, window))  # others use this while we ask
        window = yield from runtime.window(request.link, request.model)
        remember(backend.windows, key, (now + WINDOW_HOLDS_FOR, window))
    return runtime.window_for(request.format, request.document, window)


def _smallest(*sizes: float | None) -> float:
    return min(filter(None, sizes), default=math.inf)


class NearWindow:
    """It finds nothing alone. Near the window's end, it takes what others find more seriously, and names the cause."""

    name = "window"

    def __init__(self, context: Context) -> None:
        self._window = context.window
        self._edge = (context.room - EDGE * context.window) * CHARACTERS_A_TOKEN if context.window else math.inf

    def read(self, text: Text) -> Finding | None:
        if text.end < self._edge or not text.suspicion:
            return None
        cause = f"The model is near the end of its window of {self._window} tokens. Shorten the prompt."
        return Finding("near_window", "decays near the end of the window", text.start, text.suspicion / 2, cause=cause)


@hookimpl
def garblegate_detector() -> type[NearWindow]:
    return NearWindow


@hookimpl
def garblegate_preflight() -> PreflightCheck:
    return check_window
