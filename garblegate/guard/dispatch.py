"""The client's request, made ready for one back end."""

import logging
import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from garblegate.adapters.recognition import recognise
from garblegate.adapters.runtime import NO_PREFILL, Runtime
from garblegate.detectors.hooks import PreflightCheck, plugin_name
from garblegate.errors import GarblegateError, TimedOut, Unfaithful, UpstreamUnavailable
from garblegate.guard.backend import Backend
from garblegate.guard.headers import for_backend, is_foreign_page
from garblegate.guard.ledger import Ledger
from garblegate.guard.link import Link, body_of
from garblegate.guard.messages import Send, Steps, computed, header
from garblegate.guard.policy import Policy
from garblegate.guard.receiving import OnTick
from garblegate.wire import CHAT, OLLAMA_CHAT
from garblegate.wire.base import MALFORMED, Frame, Request
from garblegate.wire.documents import Body, Json, has_spans
from garblegate.wire.translation import AsOllamaReply, as_openai_request

log = logging.getLogger(__name__)


class Dispatch:
    """`format` and `document` start as the client's, and end as what the back end is sent.

    To change the document, assign a new one: the client's own is shared between attempts.
    """

    def __init__(self, request: Request, backend: Backend, policy: Policy, on_tick: OnTick | None = None) -> None:
        self.backend = backend
        self.request = request
        self.limit: float = request.context.token_budget
        """The most tokens that this back end would answer with."""
        self.format = request.format
        self.document = request.document
        self.context = request.context
        self.choices = request.choices
        self.offers_tools = request.offers_tools
        self.model = backend.model_for(request.document.get("model"))
        self.streamed = request.stream
        self.translate: Callable[[Frame], list[Json]] | None = None
        self.truncated = ""
        self.prefilled_tokens = 0
        self.degraded = False
        self.failed: list[str] = []
        self.own_prompt_tokens: int | None = None
        self._policy = policy
        self._path = request.path
        self._headers = for_backend(request.headers, backend, policy)
        self.link = Link(backend, self._headers, on_tick)
        if self.model and self.model != request.document.get("model"):
            self.document = {**self.document, "model": self.model}

    @property
    def runtime(self) -> Runtime:
        return self.backend.runtime or Runtime()

    def prepare(self, ledger: Ledger, afresh: bool) -> Steps[None]:
        """Raises `Unfaithful` or `ContextLengthExceeded` if this back end should not get the request."""
        yield from self._fit()
        self._settle_limit()
        if ledger.answer_shown:
            yield from self._continue(ledger)
        if ledger.tokens:
            yield from self._deduct_shown(ledger)
        for check in self._policy.panel.preflights:
            yield from self._run_preflight(check)
        if (health := self.backend.known_health(self.model)) and health.remedy:
            self.document = self.runtime.remedied(self.format, self.document, health.remedy)
        if afresh:
            self.document = self.runtime.remedied(self.format, self.document, "cache")
            if self.format.has_seed:
                self.document = self.format.with_sampling(self.document, {"seed": secrets.randbelow(2**31)})
        # Streaming stops garbage as early for a client that does not stream.
        assembles = not self.streamed and self.runtime.streams_like_whole and self.format.can_assemble(self.document)
        if self.translate or assembles:
            self.streamed, self.document = True, self.format.as_stream(self.document)

    def limit_output(self, tokens: int) -> None:
        """Lowers the limit on the answer, and never raises it."""
        if tokens < self.limit:
            self.document, self.limit = self.runtime.with_limit(self.format, self.document, tokens), tokens
            self.inform(token_budget=tokens)

    def inform(self, **facts: Any) -> None:
        """Sets fields of the `Context` that detectors will get."""
        self.context = replace(self.context, **facts)

    def send(self, is_busy: Callable[[], bool] | None = None) -> Steps[None]:
        body: Body
        if self.document is not self.request.document:
            body = yield from body_of(self.document)
        else:
            body = self.request.body if isinstance(self.request.body, bytes) else [self.request.body]
        yield Send(self.backend.name, self._path, self._headers, body, is_busy=is_busy)

    def note_status(self, status: int) -> None:
        if self.backend is self._policy.backends[0]:
            self.backend.keys.note_reply(self._headers, self._path, status)

    def ask_for_progress(self) -> Steps[dict[int, int]]:
        """Steps for an `Aside`, and so on a link that writes nothing to the client."""
        try:
            return (yield from self.runtime.progress(Link(self.backend, self._headers), self.model))
        except (UpstreamUnavailable, *MALFORMED):
            return {}

    def _run_preflight(self, check: PreflightCheck) -> Steps[None]:
        try:
            yield from check(self) or ()
        except TimedOut:
            self.degraded = True
        except GarblegateError:
            raise
        except Exception:
            self.degraded = True
            self.failed.append(plugin_name(check))
            log.exception("The preflight check %s failed, and the request goes on without it", plugin_name(check))

    def _continue(self, ledger: Ledger) -> Steps[None]:
        shown, runtime = ledger.content or "", (yield from recognise(self.link))
        try:
            prefilled = yield from computed(lambda: self.format.prefill(self.document, shown), has_spans(self.document))
        except MALFORMED:
            prefilled = None
        if prefilled is None:
            raise Unfaithful(NO_PREFILL)
        prefilled = yield from runtime.confirm_prefill(self.link, self.format, prefilled, shown)
        own = yield from runtime.count(self.link, self.format, self.document)
        self.document, self.own_prompt_tokens = prefilled, int(own) if own and own < math.inf else None
        self.prefilled_tokens = ledger.most_tokens()
        self.inform(answer_due=False)

    def _settle_limit(self) -> None:
        """A request that states no limit means the first back end's default, whichever answers."""
        if self.format.stated_limit(self.document) is not None:
            return
        self.limit = self.runtime.default_limit(self.format)
        first = self._policy.backends[0].runtime
        if first and type(first) is not Runtime and (meant := first.default_limit(self.format)) != self.limit:
            self.document = self.format.with_limit(self.document, None if meant == math.inf else int(meant))
            self.limit = meant

    def _deduct_shown(self, ledger: Ledger) -> Steps[None]:
        """The limit is on all that the client is given, whichever attempt wrote it."""
        load_options, counts = self.runtime.load_options(self.document), []
        for text in (ledger.content, ledger.reasoning):
            counts.append(
                (yield from self.runtime.count_text(self.link, self.model, text, load_options)) if text else 0
            )
        if counts[0] is not None and counts[1] is not None:
            ledger.note_counts(counts[0], counts[1])
        is_guess = type(self.runtime) is Runtime and self.format.stated_limit(self.document) is None
        if self.limit < math.inf and not is_guess:
            left = int(self.limit) - (ledger.most_tokens() if None in counts else ledger.tokens)
            if left < 1:
                raise Unfaithful("has no tokens left within the request's limit")
            self.limit_output(left)

    def _fit(self) -> Steps[None]:
        """Raises `Unfaithful` if the back end cannot answer the request as it was meant."""
        primary = self._policy.backends[0]
        runtime = yield from recognise(self.link)
        recognised = self.backend.runtime is not None  # until then, it is taken to speak what the client does
        if recognised and self.format is OLLAMA_CHAT and self.format not in runtime.formats:
            yield from computed(lambda: self._translate(runtime), has_spans(self.document))
        if self.backend is primary:
            return  # the client chose its route and fields for this one
        if recognised and self.format not in runtime.formats:
            raise Unfaithful(f"does not speak {self.format.name}")
        if not self.format.is_portable(self.document):
            raise Unfaithful("does not hold the earlier response that the request refers to")
        if type(runtime) is not type(primary.runtime):
            self.document = runtime.adapt(self.format, self.document)
        self._path = runtime.path_of(self.format)
        if is_foreign_page(self.request.headers, self._policy):
            yield from self._ask_leave_for_page()

    def _translate(self, runtime: Runtime) -> None:
        try:
            self.document = as_openai_request(self.document, runtime.extensions)
        except MALFORMED:
            raise Unfaithful("needs a translation, and the request is not a well-formed Ollama chat") from None
        self.format, self._path = CHAT, runtime.path_of(CHAT)
        self.translate = AsOllamaReply(self.request.document.get("model"))

    def _ask_leave_for_page(self) -> Steps[None]:
        """The browser asked the first back end whether this page may call it. It could not know of this one."""
        asking = [("Access-Control-Request-Method", "POST"), ("Access-Control-Request-Headers", "content-type")]
        reply = yield from self.link.call("OPTIONS", self._path, more_headers=asking)
        if reply.head.get("access-control-allow-origin") not in ("*", header(self.request.headers, "origin") or "*"):
            raise Unfaithful("does not take requests from this web page")
