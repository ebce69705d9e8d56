"""A prompt that did not fit, on a runtime that answers HTTP 200 all the same and then says nothing."""

from garblegate.errors import ContextLengthExceeded, UpstreamUnavailable
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.steps import Do, Steps


def find_hidden_overflow(sending: UpstreamRequest) -> Steps[ContextLengthExceeded | None]:
    """The same prompt is sent again for one token, and not as a stream, where an error has a place."""
    runtime = sending.runtime
    if not runtime.hides_overflow or sending.target.backend.may_be_disturbed():
        return None
    yield Do.CLOSE
    whole = {key: value for key, value in sending.document.items() if key != "stream_options"} | {"stream": False}
    try:
        reply = yield from sending.client.post(sending.path, runtime.with_limit(sending.format, whole, 1))
    except UpstreamUnavailable:
        return None
    has_read_the_prompt = sending.format.usage_in(reply.json).get(sending.format.usage_keys[0])
    if sending.doubtful_window and reply.head.status == 200 and not has_read_the_prompt:
        return ContextLengthExceeded.read(reply.json) or ContextLengthExceeded(None, sending.doubtful_window)
    return ContextLengthExceeded.read(reply.json)
