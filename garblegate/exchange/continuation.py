"""Asks for the rest of an answer of which the client has been shown a part."""

import math
from collections.abc import Sequence
from contextlib import suppress

from garblegate.adapters.runtime import NO_PREFILL
from garblegate.detectors.own_turn import without_own_turn
from garblegate.errors import Unfaithful, UpstreamUnavailable
from garblegate.exchange.delivery import Delivery
from garblegate.exchange.healing import END_OF_SENTENCE
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.judge.thoughts import THOUGHT_CLOSING, answer_in
from garblegate.steps import Steps, at_once
from garblegate.wire.base import MALFORMED
from garblegate.wire.deltas import Frame
from garblegate.wire.prompts import Prefill

# An answer that opens with this many characters of what was shown has started over. Fewer can be chance.
SHORTEST_ECHO, LONGEST_ECHO = 16, 24
AFTER_THOUGHT = "\n\n"  # a template ends a thought only where some content follows it
LONGEST_PREAMBLE = 400  # characters before a tool call. Without a prefill, the client then sees a second preamble


def continue_from(shown: Delivery, sending: UpstreamRequest) -> Steps[None]:
    """Raises `Unfaithful` if this back end cannot."""
    action = sending.healing and sending.healing.action
    if shown.has_answer:
        yield from _continue_answer(shown, sending)
    elif action == "close_thought":
        yield from _prefill(Prefill(AFTER_THOUGHT, without_own_turn(shown.reasoning)), sending)
    elif (action == "rewind" or sending.on_appeal) and shown.has_whole_reasoning:
        with suppress(Unfaithful):  # the thought then starts again, as it does on another back end
            yield from _prefill(Prefill("", shown.reasoning), sending)
    yield from _deduct_from_limit(shown, sending)


def _continue_answer(shown: Delivery, sending: UpstreamRequest) -> Steps[None]:
    content = shown.content or ""
    reasoning = without_own_turn(shown.reasoning) if shown.has_whole_reasoning else ""
    if content.endswith(THOUGHT_CLOSING):
        content = without_own_turn(content.removesuffix(THOUGHT_CLOSING)).rstrip() + THOUGHT_CLOSING
    try:
        yield from _prefill(Prefill(content, reasoning), sending)
    except Unfaithful:
        if not (sending.follows_bad_call and len(content) <= LONGEST_PREAMBLE):
            raise
        return
    sending.continues = content
    if answer_in(content).strip():
        sending.tell_detectors(answer_due=False)


def check_continues(frames: Sequence[Frame], shown: str, is_healing: bool) -> None:
    """A back end may take a prefill and still echo it, or think again from the start."""
    may_end_here = is_healing and END_OF_SENTENCE.search(shown[-2:].rstrip(" ") + " ")  # with its loop taken away
    if not (may_end_here or any(frame.has_output for frame in frames)):
        raise UpstreamUnavailable("had nothing to add to the answer, which may not be whole")
    opening = "".join(frame.text() for frame in frames)[:LONGEST_ECHO]
    echoes = len(opening) >= SHORTEST_ECHO and shown.startswith(opening)
    if echoes or any(frame.text("reasoning") for frame in frames):
        raise UpstreamUnavailable("started over in place of continuing the answer")


def _prefill(prefill: Prefill, sending: UpstreamRequest) -> Steps[None]:
    wire, runtime, document = sending.format, sending.runtime, sending.document
    try:
        sending.format, sending.document = yield from runtime.prefill(sending.client, wire, document, prefill)
    except MALFORMED:
        raise Unfaithful(NO_PREFILL) from None
    if sending.format is not wire:
        sending.path = runtime.path_of(sending.format)
    own_tokens = yield from runtime.count(sending.client, wire, document) if runtime.counts_for_free else at_once(None)
    sending.own_prompt_tokens = int(own_tokens) if own_tokens and own_tokens < math.inf else None
    sending.is_prefilled = True


def _deduct_from_limit(shown: Delivery, sending: UpstreamRequest) -> Steps[None]:
    """The limit is on all that the client is given, whichever attempt wrote it."""
    content_tokens = yield from _count(shown.content, sending)
    reasoning_tokens = yield from _count(shown.reasoning, sending)
    if content_tokens is None or reasoning_tokens is None:
        spent = shown.most_tokens()
    else:
        shown.note_counts(content_tokens, reasoning_tokens)
        spent = shown.tokens
    is_limit_known = sending.runtime.is_known or sending.format.stated_limit(sending.document) is not None
    if sending.limit < math.inf and is_limit_known:
        if spent >= sending.limit:
            raise Unfaithful("has no tokens left within the request's limit")
        sending.lower_limit(int(sending.limit) - spent)


def _count(text: str | None, sending: UpstreamRequest) -> Steps[int | None]:
    if not text:
        return 0
    if sending.healing and not sending.runtime.counts_for_free:
        return None  # it would cost the warm cache
    load_options = sending.runtime.load_options(sending.document)
    return (yield from sending.runtime.count_text(sending.client, sending.target.model, text, load_options))
