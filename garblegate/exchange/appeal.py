"""The appeal against a cut: is the back end sound in this very conversation?

If it is, the odd text may well be what was asked for, and is given time to end by itself. A separate short check would
miss the faults that need a long prompt, so the question is added to the client's own, under its own sampling settings.
On a warm cache that costs a few tokens.
"""

from garblegate.backends.probe import CHAT_TOKENS, CHAT_TURNS, RAW_TOKENS, RAW_TURNS, ask
from garblegate.detectors.hooks import Plugins
from garblegate.errors import UpstreamUnavailable
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.steps import Steps, computed
from garblegate.wire.base import MALFORMED
from garblegate.wire.documents import Json, has_spans
from garblegate.wire.prompts import GRAMMAR_FIELDS

# These would force the answer's shape, or cut it short.
LEFT_OUT = {*GRAMMAR_FIELDS, "response_format", "text", "output_config", "tool_choice", "function_call", "suffix"}
LEFT_OUT |= {"n", "n_cmpl", "best_of", "echo", "stop", "stop_sequences", "logit_bias", "stream_options", "min_tokens"}
LEFT_OUT |= {"thinking", "ignore_eos", "response_fields"}
RESTATED = "capital of france"  # a reasoning model has only time to restate the question


def is_sound(sending: UpstreamRequest, document: Json, plugins: Plugins) -> Steps[bool]:
    """`document` is the request as this back end got it, without any prefill of ours."""
    wire = sending.format
    plain = {key: value for key, value in document.items() if key not in LEFT_OUT}
    is_chat = wire.is_templated(plain)
    (question, word), tokens = (CHAT_TURNS[0], CHAT_TOKENS) if is_chat else (RAW_TURNS[0], RAW_TOKENS)
    try:
        followed_up = yield from computed(lambda: wire.with_follow_up(plain, question), has_spans(plain))
        asking = sending.runtime.with_limit(wire, {**followed_up, "stream": False}, tokens)
        answer = yield from ask(sending.client, wire, sending.path, asking, plugins)
    except (UpstreamUnavailable, *MALFORMED):
        return False
    return answer.has(word) or (answer.is_thought and answer.has(RESTATED))
