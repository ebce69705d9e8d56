"""The client's request, made ready for one back end."""

import secrets
from collections.abc import Callable
from dataclasses import replace

from garblegate.adapters.recognition import recognise
from garblegate.adapters.runtime import Runtime
from garblegate.errors import Unfaithful
from garblegate.guard.backend import Backend
from garblegate.guard.headers import for_backend, is_foreign_page
from garblegate.guard.link import Link
from garblegate.guard.messages import Send, Steps, header
from garblegate.guard.policy import Policy
from garblegate.guard.receiving import OnTick
from garblegate.wire import CHAT, OLLAMA_CHAT
from garblegate.wire.base import MALFORMED, Frame, Request
from garblegate.wire.documents import Json, dump
from garblegate.wire.translation import AsOllamaReply, as_openai_request


class Dispatch:
    """`format` and `document` start as the client's, and end as what the back end is sent."""

    def __init__(self, request: Request, backend: Backend, policy: Policy, on_tick: OnTick | None = None) -> None:
        self.backend = backend
        self.format = request.format
        self.document = request.document
        self.context = request.context
        self.model = backend.model_for(request.document.get("model"))
        self.streamed = request.stream
        self.translate: Callable[[Frame], list[Json]] | None = None
        self._request = request
        self._policy = policy
        self._path = request.path
        self._headers = for_backend(request.headers, backend, policy)
        self.link = Link(backend, self._headers, on_tick)
        if self.model and self.model != request.document.get("model"):
            self.document = {**self.document, "model": self.model}

    def fit(self) -> Steps[None]:
        """Raises `Unfaithful` if the back end cannot answer the request as it was meant."""
        primary = self._policy.backends[0]
        if self.backend is primary and self.format is not OLLAMA_CHAT:
            return  # the client chose its route and fields for this one
        runtime = yield from recognise(self.link)
        if self.format is OLLAMA_CHAT and self.format not in runtime.formats:
            self._translate(runtime)
        if self.backend is primary:
            return
        if self.format not in runtime.formats:
            raise Unfaithful(f"does not speak {self.format.name}")
        if not self.format.is_portable(self.document):
            raise Unfaithful("does not hold the earlier response that the request refers to")
        if type(runtime) is not type(primary.runtime):
            self.document = runtime.adapt(self.format, self.document)
        self._path = runtime.path_of(self.format)
        if is_foreign_page(self._request.headers, self._policy):
            yield from self._ask_leave_for_page()

    def freshen(self) -> None:
        self.document = self.format.afresh(self.document, seed=secrets.randbelow(2**31))

    def stream_if_possible(self) -> None:
        """So that garbage is stopped as early for a client that does not stream."""
        if self.translate or (not self.streamed and self.format.can_assemble(self.document)):
            self.streamed, self.document = True, self.format.as_stream(self.document)

    def as_request(self) -> Request:
        return replace(self._request, format=self.format, document=self.document, context=self.context)

    def as_send(self) -> Send:
        body = self._request.body if self.document is self._request.document else dump(self.document)
        return Send(self.backend.name, self._path, self._headers, body)

    def _translate(self, runtime: Runtime) -> None:
        try:
            self.document = as_openai_request(self.document, runtime.extensions)
        except MALFORMED:
            raise Unfaithful("needs a translation, and the request is not a well-formed Ollama chat") from None
        self.format, self._path = CHAT, runtime.path_of(CHAT)
        self.translate = AsOllamaReply(self._request.document.get("model"))

    def _ask_leave_for_page(self) -> Steps[None]:
        """The browser asked the first back end whether this page may call it. It could not know of this one."""
        asking = [("Access-Control-Request-Method", "POST"), ("Access-Control-Request-Headers", "content-type")]
        reply = yield from self.link.call("OPTIONS", self._path, more_headers=asking)
        if reply.head.get("access-control-allow-origin") not in ("*", header(self._request.headers, "origin") or "*"):
            raise Unfaithful("does not take requests from this web page")
