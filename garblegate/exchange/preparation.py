"""Makes the client's request ready for one back end, a step at a time."""

import math
import secrets
from collections.abc import Sequence

from garblegate.adapters.runtime import Runtime
from garblegate.backends.recognition import recognise
from garblegate.errors import Unfaithful
from garblegate.exchange.continuation import continue_from
from garblegate.exchange.healing import SEEDS, sampling_for
from garblegate.exchange.policy import NO_RULES, ModelRules
from garblegate.exchange.preflight import run_preflights
from garblegate.exchange.route import Route, Target
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.exchange.window import check_window
from garblegate.exchange.writer import Writer
from garblegate.judge.thoughts import THOUGHT_CLOSING, is_unfinished_thought
from garblegate.steps import Steps, computed
from garblegate.wire import CHAT, OLLAMA_CHAT
from garblegate.wire.base import MALFORMED
from garblegate.wire.deltas import Frame
from garblegate.wire.documents import has_spans
from garblegate.wire.request import Request
from garblegate.wire.translation import as_openai_request


def prepare(sending: UpstreamRequest, request: Request, route: Route, writer: Writer) -> Steps[None]:
    """Raises `Unfaithful` or `ContextLengthExceeded` if this back end should not get the request."""
    target = sending.target
    sending.runtime = yield from recognise(target.backend, sending.client)
    # Until it has been recognised, a back end is taken to speak whatever the client does.
    speaks_format = target.backend.runtime is None or sending.format in sending.runtime.formats
    if not speaks_format and sending.format is OLLAMA_CHAT:
        yield from _translate(sending)
    elif not speaks_format and not (target.is_home and target.is_first):
        raise Unfaithful(f"does not speak {sending.format.name}")
    if not target.is_home:
        _fit_to_fallback(sending, route)
    if not (target.is_home and target.is_first):
        sending.path = sending.runtime.path_of(sending.format)
    _settle_limit(sending, route.home.backend.runtime)
    sending.first_format, sending.first_path, sending.first_document = sending.format, sending.path, sending.document
    # Streaming stops garbage as early for a client that does not stream.
    can_assemble = sending.runtime.streams_like_whole and sending.format.can_assemble(sending.document)
    kept, closing = _additions(sending, writer)
    shown = writer.shown.with_more(kept, closing) if kept or closing else writer.shown
    if shown.tokens:
        yield from continue_from(shown, sending)
    if route.policy.plugins.preflights:
        yield from run_preflights(route.policy.plugins.preflights, sending)
    if route.policy.checks_window:
        yield from check_window(sending, request.body, shown, _rules_for(sending.target, route))
    _apply_repairs(sending)
    _apply_healing(sending, request)
    if sending.format is not request.format or ((can_assemble or shown.tokens) and not sending.streams):
        sending.document, sending.streams = sending.format.as_stream(sending.document), True
    if shown is not writer.shown:  # only now is it certain that the answer can go on from there
        yield from writer.keep(kept, closing)
        writer.shown.take_counts_of(shown)


def _rules_for(target: Target, route: Route) -> ModelRules:
    """A window belongs to the model that answers, which a client may know by another name."""
    rules = route.policy.rules_for(target.model)
    return route.policy.rules_for(route.requested_model) if rules is NO_RULES and not target.is_substitute else rules


def _additions(sending: UpstreamRequest, writer: Writer) -> tuple[Sequence[Frame], str]:
    """What healing adds to the text that was shown: good frames, and the tag that ends an inline thought."""
    if not (healing := sending.healing):
        return (), ""
    content = (writer.shown.content or "") + "".join(frame.text() for frame in healing.kept)
    must_close = healing.action in ("close_thought", "thinking_off") and is_unfinished_thought(content)
    return healing.kept, THOUGHT_CLOSING if must_close else ""


def _translate(sending: UpstreamRequest) -> Steps[None]:
    document, extensions = sending.document, sending.runtime.extensions
    try:
        sending.document = yield from computed(lambda: as_openai_request(document, extensions), has_spans(document))
    except MALFORMED:
        raise Unfaithful("needs a translation, and the request is not a well-formed Ollama chat") from None
    sending.format, sending.path = CHAT, sending.runtime.path_of(CHAT)


def _fit_to_fallback(sending: UpstreamRequest, route: Route) -> None:
    """The client chose its fields for another back end."""
    if not sending.format.is_portable(sending.document):
        raise Unfaithful("does not hold the earlier response that the request refers to")
    if type(sending.runtime) is not type(route.home.backend.runtime):
        sending.document = sending.runtime.adapt(sending.format, sending.document)


def _settle_limit(sending: UpstreamRequest, home: Runtime | None) -> None:
    """A request that states no limit means the home back end's default, whichever answers."""
    wire = sending.format
    if wire.stated_limit(sending.document) is not None:
        return
    sending.limit = sending.runtime.default_limit(wire)
    if home and home.is_known and (meant := home.default_limit(wire)) != sending.limit:
        sending.document = wire.with_limit(sending.document, None if meant == math.inf else int(meant))
        sending.limit = meant


def _apply_healing(sending: UpstreamRequest, request: Request) -> None:
    if not sending.healing:
        return
    wire, runtime = sending.format, sending.runtime
    sampling = sampling_for(sending.healing, request, wire, sending.document, runtime)
    switches = runtime.without_thinking(wire, sending.document) if sending.thinking_off else {}
    sending.document, sending.changed = wire.with_sampling(sending.document, sampling) | switches, sampling | switches


def _apply_repairs(sending: UpstreamRequest) -> None:
    wire, runtime, target = sending.format, sending.runtime, sending.target
    if (health := target.backend.known_health(target.model)) and health.remedy:
        sending.document = runtime.with_repair(wire, sending.document, health.remedy)
    if sending.afresh:
        sending.document = runtime.with_repair(wire, sending.document, "cache")
    if wire.has_seed and (sending.afresh or (sending.follows_defect and "seed" in wire.sampling(sending.document))):
        sending.document = wire.with_sampling(sending.document, {"seed": secrets.randbelow(SEEDS)})
