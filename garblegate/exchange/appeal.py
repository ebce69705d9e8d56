"""Whether a back end that was cut is sound in this very conversation.

If it is, its odd text may well be what was asked for, and a loop is the model's own and can be healed. A separate short
check would miss the faults that need a long prompt, so the question is added to the client's own, under its own
sampling settings. On a warm cache that costs a few tokens.
"""

from dataclasses import replace
from enum import Enum, auto

from garblegate.backends.probe import CHAT_TURNS, RAW_TOKENS, RAW_TURNS, Answer, ask
from garblegate.detectors.hooks import Plugins
from garblegate.errors import UpstreamUnavailable
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.steps import Steps, computed
from garblegate.wire.base import MALFORMED, Format
from garblegate.wire.documents import Json, has_spans
from garblegate.wire.prompts import CLOSING_TURN, GRAMMAR_FIELDS, Prefill

# These would force the answer's shape, or cut it short.
LEFT_OUT = {*GRAMMAR_FIELDS, "response_format", "text", "output_config", "tool_choice", "function_call", "suffix"}
LEFT_OUT |= {"n", "n_cmpl", "best_of", "echo", "stop", "stop_sequences", "logit_bias", "stream_options", "min_tokens"}
LEFT_OUT |= {"thinking", "ignore_eos", "response_fields"}
ANSWER_TOKENS = 10  # "The capital of France is Paris." A corrupt back end wastes them all, so they are few
PREAMBLE_TOKENS = 48  # for a model that first thinks, or is polite
EXAMPLE = CHAT_TURNS[1][0], "The capital of Italy is Rome."
RESTATED = "capital of france"


class Soundness(Enum):
    SOUND = auto()
    BROKEN = auto()
    SILENT = auto()
    """It ended its turn without a word."""
    UNKNOWN = auto()
    """It could not be asked."""

    @property
    def has_failed(self) -> bool:
        return self in (Soundness.BROKEN, Soundness.SILENT)


def check_soundness(sending: UpstreamRequest, plugins: Plugins, without_cache: bool = False) -> Steps[Soundness]:
    is_chat = sending.first_format.is_templated(sending.first_document)
    (question, word), tokens = (CHAT_TURNS[0], ANSWER_TOKENS) if is_chat else (RAW_TURNS[0], RAW_TOKENS)
    try:
        answer = yield from _ask(sending, question, tokens, plugins, without_cache)
        is_under_way = answer.is_thought or answer.has("france")
        if answer.text.strip() == CLOSING_TURN:  # a model that tends to loop also copies its last turn
            answer = yield from _ask(sending, question, tokens, plugins, without_cache, after_example=True)
        elif is_under_way and not (answer.garbage or answer.has(word)):
            answer = yield from _ask(sending, question, PREAMBLE_TOKENS, plugins, without_cache)
    except (UpstreamUnavailable, *MALFORMED):
        return Soundness.UNKNOWN
    if answer.status != 200:
        return Soundness.UNKNOWN
    if not answer.text:
        return Soundness.SILENT
    is_right = answer.has(word) or (answer.is_thought and answer.has(RESTATED))
    return Soundness.SOUND if is_right else Soundness.BROKEN


def _followed_up(wire: Format, request: Json, question: str, after_example: bool) -> Json:
    if after_example:
        request = wire.prefill(wire.with_follow_up(request, EXAMPLE[0]), Prefill(EXAMPLE[1])) or request
    return wire.with_follow_up(request, question)


def _ask(
    sending: UpstreamRequest,
    question: str,
    tokens: int,
    plugins: Plugins,
    without_cache: bool,
    after_example: bool = False,
) -> Steps[Answer]:
    wire, runtime = sending.first_format, sending.runtime
    plain = {key: value for key, value in sending.first_document.items() if key not in LEFT_OUT}
    followed_up = yield from computed(lambda: _followed_up(wire, plain, question, after_example), has_spans(plain))
    asking = runtime.with_limit(wire, {**followed_up, "stream": False}, tokens)
    if without_cache:
        asking = runtime.with_repair(wire, asking, "cache")
    answer = yield from ask(sending.client, wire, sending.first_path, asking, plugins)
    sending.question_tokens += answer.completion_tokens
    if answer.is_thought and answer.garbage and answer.garbage.code == "empty_output":
        return replace(answer, garbage=None)  # a model that cannot end a thought may still be sound
    return answer
