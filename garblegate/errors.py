"""Every error that garblegate raises or sends."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

Scores = tuple[int, dict[str, float]]
"""The end of a block, and each detector's strength there."""


@dataclass(slots=True)
class Evidence:
    """What a cut was based on, for an operator to look at."""

    prompt: str
    """Its end."""
    text: str
    """Its end too, from the character `start` on."""
    start: int
    released: int
    finish: str | None
    scores: list[Scores]
    threshold: float


@dataclass(frozen=True, slots=True)
class Flaw:
    """Something wrong with an answer that is not garbage. A defect is worth another try, and a blemish is not."""

    weight: Literal["defect", "blemish"]
    code: str
    message: str
    detector: str
    onset: int
    channel: str
    evidence: Evidence | None = field(default=None, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("weight", "code", "message", "detector", "onset", "channel")}


class DefectiveOutput(Exception):
    """Ends an attempt, so that another can be made. It never reaches a caller."""

    def __init__(self, defect: Flaw) -> None:
        super().__init__(defect.code)
        self.defect = defect


class GarblegateError(Exception):
    """The root of the tree. `type`, `code` and `message` are what a client reads."""

    type = "garblegate_error"
    status = 500

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details: dict[str, Any] = {}

    def __str__(self) -> str:
        return self.message

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "code": self.code, "message": self.message, **self.details}

    def for_client(self) -> dict[str, Any]:
        """It may have text of the answer's, which `as_json` never has."""
        return self.as_json()


class GarbledOutput(GarblegateError):
    """The model's text is garbage from character `onset` on, according to `detector`."""

    type = "garbled_output"
    status = 502
    final_status = 400
    """For a request that was sent again, and failed again."""

    def __init__(
        self, code: str, message: str, detector: str, onset: int, channel: str = "content", cause: str = ""
    ) -> None:
        super().__init__(code, message)
        self.args = (code, message, detector, onset, channel, cause)
        self.detector = detector
        self.onset = onset
        self.channel = channel
        self.cause = cause
        """Set when something other than the back end is the likely cause."""
        self.evidence: Evidence | None = None
        self.good_text = ""
        """The answer before the garbage, for a request that does not stream. It is for the client, and not for logs."""
        self.may_be_wanted = False
        """A right answer can look like this, and the text was not given the time to show whether it ends."""
        self.is_in_content = channel == "content"
        """Also for reasoning between `<think>` tags, whose onset counts from the start of the content."""

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"detector": self.detector, "onset": self.onset, "channel": self.channel}

    def for_client(self) -> dict[str, Any]:
        return self.as_json() | {"good_text": self.good_text} if self.good_text else self.as_json()


class UpstreamUnavailable(GarblegateError):
    """A back end gave no whole answer, though what it gave was not garbage."""

    type = "upstream_error"
    status = 502
    quote = ""
    """The back end's own words. They may quote the answer, so they are for the client and not for logs."""
    overflow: "ContextLengthExceeded | None" = None
    """Set if those words say that the window is full."""

    def __init__(self, message: str) -> None:
        super().__init__("upstream_unavailable", message)
        self.args = (message,)


class TimedOut(UpstreamUnavailable):
    """A back end is there, but did not answer in time."""


class ReplyTooLarge(UpstreamUnavailable):
    """A back end is there, but sent more than garblegate will hold."""


class Postponed(Exception):
    """A question of garblegate's own was not asked, because a client's request came first."""


class CoverageDegraded(GarblegateError):
    """Not every detector could judge the answer, and the policy is to fail then."""

    status = 503

    def __init__(self) -> None:
        super().__init__("coverage_degraded", "A detector failed or was skipped, so the answer was not fully checked.")
        self.args = ()


class InvalidRequest(GarblegateError):
    """The client's request cannot be served as it stands."""

    type = "invalid_request_error"

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(code, message)
        self.status = status


class ContextLengthExceeded(InvalidRequest):
    """The prompt does not fit the model's window."""

    # How llama-server, llama-cpp-python, vLLM, SGLang, Ollama, LM Studio and OpenVINO Model Server say so.
    _WORDS = re.compile(
        r"exceed_context_size|context_length_exceeded|maximum context length|input length exceeds"
        r"|exceeds? (?:the )?(?:available context|model max length|context window|maximum allowed length)"
        r"|(?:greater|longer) than the (?:model's )?context length|context size has been exceeded"
        r"|trying to keep the first \d+ tokens",
        re.IGNORECASE,
    )

    def __init__(self, prompt_tokens: int | None, window: int | None, upstream: str = "") -> None:
        prompt = f"The prompt's {prompt_tokens} tokens do" if prompt_tokens else "The prompt does"
        limit = f"the window of {window} tokens" if window else "the model's window"
        advice = f"The back end says: {upstream}" if upstream else "Shorten it, or load a larger window."
        # LangChain and others look for the code in the message.
        super().__init__("context_length_exceeded", f"{prompt} not fit {limit} (context_length_exceeded). {advice}")
        self.args = (prompt_tokens, window, upstream)
        self.details = {"prompt_tokens": prompt_tokens, "context_window": window}

    @classmethod
    def read(cls, refusal: dict[str, Any]) -> "ContextLengthExceeded | None":
        """From a back end's refusal, if that is what it says."""
        error = refusal.get("error") or refusal
        fields = error if isinstance(error, dict) else {"message": error}
        if not cls._WORDS.search(" ".join(str(fields.get(key))[:1000] for key in ("type", "code", "message"))):
            return None
        if "context_window" in fields:
            return cls(fields.get("prompt_tokens"), fields["context_window"])
        if "n_ctx" in fields:
            return cls(fields.get("n_prompt_tokens"), fields["n_ctx"])
        return cls(None, None, str(fields.get("message"))[:500])


class SetupError(GarblegateError):
    """An option, a file or a model keeps garblegate from starting."""

    def __init__(self, message: str) -> None:
        super().__init__("setup_failed", message)
        self.args = (message,)


class Unfaithful(GarblegateError):
    """A back end would drop or misread a part of the request, so it is not sent there."""

    def __init__(self, message: str) -> None:
        super().__init__("unfaithful", message)
        self.args = (message,)
