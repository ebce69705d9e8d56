"""The client's request as one back end will get it."""

from dataclasses import dataclass, field, replace
from typing import Any

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Runtime
from garblegate.backends.backend import UNRECOGNISED
from garblegate.detectors.api import Context
from garblegate.exchange.healing import Healing
from garblegate.exchange.route import Target
from garblegate.wire import CHAT
from garblegate.wire.base import Format
from garblegate.wire.documents import Json
from garblegate.wire.request import Request


@dataclass(slots=True)
class UpstreamRequest:
    """It starts as the client's own, and the steps of `prepare` change it. No plugin ever sees it."""

    target: Target
    client: BackendClient
    """For questions on the client's behalf, with its credentials."""
    format: Format
    path: str
    document: Json
    """To change it, assign a new one: the client's own is shared between attempts."""
    context: Context
    limit: float
    """The most tokens that this back end would answer with."""
    runtime: Runtime = UNRECOGNISED
    first_format: Format = CHAT
    first_path: str = ""
    first_document: Json = field(default_factory=dict)
    """These three are the request as it would be on a first attempt, with no prefill or sampling of ours."""
    afresh: bool = False
    """With a new seed, and past the prompt cache."""
    on_appeal: bool = False
    healing: Healing | None = None
    thinking_off: bool = False
    follows_bad_call: bool = False
    rejects_defects: bool = False
    follows_defect: bool = False
    may_limit_to_room: bool = True
    is_limited_to_room: bool = False
    """The limit is ours, and is what the prompt leaves of the window."""
    doubtful_window: int | None = None
    """A window that the prompt may not fit, where the runtime cannot count."""
    changed: Json = field(default_factory=dict)
    """The settings that healing changed."""
    question_tokens: int = 0
    """Those that the back end spent on being asked whether it is sound."""
    is_prefilled: bool = False
    continues: str = ""
    """The content that it is prefilled with."""
    streams: bool = False
    truncated: str = ""
    """What the runtime will drop of the prompt."""
    own_prompt_tokens: int | None = None
    """The size of the client's prompt, where a prefill has been added to it."""
    degraded: bool = False
    failed_plugins: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, request: Request, target: Target, client: BackendClient) -> "UpstreamRequest":
        document, context = request.document, request.context
        if target.model and target.model != document.get("model"):
            document = {**document, "model": target.model}
        return cls(
            target,
            client,
            request.format,
            request.path if target.is_first else request.path.partition("?")[0],  # a query may hold a key
            document,
            context,
            context.token_budget,
            streams=request.stream,
        )

    def lower_limit(self, tokens: int) -> None:
        if tokens < self.limit:
            self.document, self.limit = self.runtime.with_limit(self.format, self.document, tokens), tokens
            self.tell_detectors(token_budget=tokens)

    def tell_detectors(self, **facts: Any) -> None:
        """Sets fields of their `Context`."""
        self.context = replace(self.context, **facts)
