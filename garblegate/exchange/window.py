"""No prompt is cut off in silence, and no answer runs past what the model was trained for."""

import math
import string

from garblegate.adapters.runtime import Window
from garblegate.backends.windows import forget_window, learn_window
from garblegate.errors import ContextLengthExceeded, TimedOut
from garblegate.exchange.delivery import Delivery
from garblegate.exchange.policy import ModelRules
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.steps import Buffer, Steps

TEMPLATE_TOKENS = 64  # what a chat template adds to a short chat, its default system prompt included
WORD_BYTES = (string.ascii_letters + " ").encode()
WORD_BYTES_A_TOKEN = 3.5  # English has over 4
TOKENS_FOR_OTHER_BYTES = 0.8  # digits and rare scripts can take one each, and punctuation takes less
LONGEST_ESTIMATED = 1 << 20  # bytes. A longer request is always counted
WORTH_COUNTING = 0.5  # of the window. Random letters take twice the tokens that the estimate gives them


def estimate_tokens(body: Buffer) -> int:
    """On the high side for any language. It decides when to count, and never refuses a request."""
    if len(body) > LONGEST_ESTIMATED:
        return len(body)
    others = len(bytes(body).translate(None, WORD_BYTES))
    return TEMPLATE_TOKENS + round((len(body) - others) / WORD_BYTES_A_TOKEN + TOKENS_FOR_OTHER_BYTES * others)


def check_window(sending: UpstreamRequest, body: Buffer, shown: Delivery, rules: ModelRules) -> Steps[None]:
    """Raises `ContextLengthExceeded`, or limits the answer to the room that is left."""
    try:
        yield from _check(sending, body, shown, rules)
    except TimedOut:
        sending.degraded = True


def _check(sending: UpstreamRequest, body: Buffer, shown: Delivery, rules: ModelRules) -> Steps[None]:
    backend, runtime = sending.target.backend, sending.runtime
    window = yield from _window_for(sending)
    if window.answer_limit and sending.format.stated_limit(sending.document) is None:
        sending.limit = window.answer_limit
    # Beyond the loaded window, text is lost. Beyond the trusted one, answers turn fluently wrong.
    trained = rules.trained_window or backend.trained_window or window.trained
    trusted = _smallest(trained, rules.context_window or backend.context_window)
    limit = _smallest(window.loaded, trusted)
    worth_counting = WORTH_COUNTING * min(limit, window.may_be_as_small_as)
    if worth_counting == math.inf:
        return
    estimate = estimate_tokens(body) + (shown.most_tokens() if shown.has_answer else 0)
    tokens: float | None = estimate
    if estimate >= worth_counting:
        tokens = yield from runtime.count(sending.client, sending.format, sending.document)
    if tokens is None:
        sending.doubtful_window = _if_finite(limit) if estimate >= limit else None
        return
    if tokens >= (limit if window.certain else trusted):
        yield from _handle_overflow(sending, tokens, trusted)
    elif trusted < math.inf:
        room = int(trusted - tokens)
        if (trusted < (window.loaded or math.inf) or runtime.shifts) and sending.may_limit_to_room:
            safe_room = max(room - runtime.uncounted_tokens, room // 2, 1)
            sending.is_limited_to_room = safe_room < sending.limit
            sending.lower_limit(safe_room)
        sending.tell_detectors(window=int(trusted), room=room)


def _handle_overflow(sending: UpstreamRequest, tokens: float, trusted: float) -> Steps[None]:
    runtime = sending.runtime
    if runtime.is_asked_to_truncate(sending.document):
        sending.truncated = "as requested"
        return
    forget_window(sending.target.backend, sending.target.model)  # counting may have loaded the model
    loaded = (yield from _window_for(sending)).loaded
    drops_in_time = (loaded or math.inf) <= trusted
    if drops_in_time and (yield from runtime.fits_without_old_turns(sending.client, sending.format, sending.document)):
        sending.truncated = "old turns"
        return
    raise ContextLengthExceeded(_if_finite(tokens), _if_finite(_smallest(loaded, trusted)))


def _window_for(sending: UpstreamRequest) -> Steps[Window]:
    window = yield from learn_window(sending.target.backend, sending.runtime, sending.client, sending.target.model)
    return sending.runtime.window_for(sending.format, sending.document, window)


def _smallest(*sizes: float | None) -> float:
    return min(filter(None, sizes), default=math.inf)


def _if_finite(size: float) -> int | None:
    return int(size) if size < math.inf else None
