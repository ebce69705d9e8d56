"""What every format has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from garblegate.detectors.api import Context
from garblegate.errors import ContextLengthExceeded, GarblegateError, UpstreamUnavailable
from garblegate.wire.deltas import Frame, HiddenReasoning, Usage
from garblegate.wire.documents import (
    Json,
    dump,
    joined,
    load_reply,
    load_whole_reply,
    object_in,
    objects_in,
    packed,
    texts_in,
)
from garblegate.wire.framing import SSE
from garblegate.wire.prompts import CLOSING_TURN, Prefill, follow_up_chat, offers_tools
from garblegate.wire.spans import LongArray

Splice = Callable[[Json], list[Json]]
TokenChoice = tuple[str, list[tuple[str, float | None]]]
"""A token that was generated, and the likeliest ones at its place with their log-probabilities."""
MALFORMED = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)
"""What reading a document of the wrong shape raises."""
WRONG_FORMAT = "sent a reply that is not in the format of the request"


class Format(ABC):
    name: str
    paths: Sequence[str]
    """The usual one first."""
    framing = SSE
    streams_by_default = False
    ends_with_done = False
    """The final event is `data: [DONE]`."""
    final_per_choice = False
    """Each choice has a final event of its own."""
    is_chat = False
    """Its prompt is turns, which the runtime puts through a template."""
    has_seed = True
    limit_keys: Sequence[str] = ("max_tokens", "max_completion_tokens", "n_predict")
    """The fields that limit the answer's tokens, the usual one first."""
    usage_keys = ("prompt_tokens", "completion_tokens")

    @abstractmethod
    def context(self, request: Json) -> Context:
        """What the detectors may know of a request. It must not fail on one of the wrong shape."""

    def generates(self, request: Json) -> bool:
        """False for the requests on this route that ask for no text, such as to load a model."""
        return True

    def is_portable(self, request: Json) -> bool:
        """False if the request refers to something that only its first back end holds."""
        return True

    def count_choices(self, request: Json) -> int:
        count = request.get("n")
        return count if isinstance(count, int) and count > 1 else 1

    def can_assemble(self, request: Json) -> bool:
        """Whether the reply, if streamed and put together, is the one that the runtime would have sent whole."""
        return not offers_tools(request)  # each model has its own parser of calls, and many fail only on a stream

    def as_stream(self, request: Json) -> Json:
        return {**request, "stream": True}

    def sampling(self, request: Json) -> Json:
        """The part of a request that has its sampling settings and its limits."""
        return request

    def with_sampling(self, request: Json, settings: Json) -> Json:
        return request | settings

    def stated_limit(self, request: Json) -> float | None:
        """The lowest, since runtimes differ on which field wins. They read a negative one as no limit."""
        limits = [limit for limit in map(self.sampling(request).get, self.limit_keys) if isinstance(limit, int | float)]
        return min((limit if limit >= 0 else math.inf for limit in limits), default=None)

    def token_budget(self, request: Json) -> float:
        limit = self.stated_limit(request)
        return math.inf if limit is None else limit

    def with_limit(self, request: Json, tokens: int | None) -> Json:
        """In the fields that the request already uses, since a strict runtime refuses two of them."""
        used = [key for key in self.limit_keys if key in self.sampling(request)]
        return self.with_sampling(request, dict.fromkeys(used or self.limit_keys[:1], tokens))

    def turns(self, request: Json) -> Any:
        """A chat as an array of plain roles and texts, to measure it by."""
        return []

    def tools(self, request: Json) -> Any:
        """The tools on offer, as an array in the shape of OpenAI's chat."""
        functions = (object_in(tool.get("function")) or tool for tool in objects_in(request.get("tools")))
        described = ({"parameters": function.get("input_schema"), **function} for function in functions)
        return packed({"type": "function", "function": function} for function in described)

    def prefill(self, request: Json, prefill: Prefill) -> Json | None:
        """The request for the rest of an answer that began so, if the format has one."""
        return None

    def is_templated(self, request: Json) -> bool:
        """Whether the runtime puts the prompt through a chat template."""
        return self.is_chat

    def with_follow_up(self, request: Json, question: str) -> Json:
        """The request, with one more question after its prompt."""
        if self.is_chat:
            closing_turn = {"role": "assistant", "content": CLOSING_TURN}
            return {**request, "messages": follow_up_chat(request["messages"], question, closing_turn)}
        return {**request, "prompt": joined([*texts_in(request.get("prompt")), question], "\n\n")}

    def usage_in(self, data: Json) -> Json:
        """The part of a document that has the `usage_keys`, if any does."""
        return object_in(data.get("usage"))

    def decode(self, raw: bytes, whole: bool = False) -> Frame:
        """`raw` is one frame of a stream, or a `whole` reply."""
        payload = raw if whole else self.framing.payload(raw)
        if not whole and payload in (b"", b"[DONE]"):
            frame = Frame(raw)
            frame.is_final = bool(payload) and self.ends_with_done
            return frame
        try:
            data = load_whole_reply(payload) if whole else load_reply(payload)
            if type(data) is not dict and isinstance(data, list | LongArray):
                data = {"results": data}
            if error := data.get("error"):
                raise reported(error)
            frame = Frame(raw, data)
            if whole:
                self.read_whole(data, frame)
                frame.is_final = True
            else:
                self.read_part(data, frame)
            if (not frame.has_output or frame.is_final) and (usage := self.usage_in(data)):
                self._read_usage(usage, frame)
        except MALFORMED:
            raise UpstreamUnavailable(WRONG_FORMAT) from None
        return frame

    def _read_usage(self, usage: Json, frame: Frame) -> None:
        """It goes first, since the finish that comes with it may depend on it."""
        if isinstance(tokens := usage.get(self.usage_keys[1]), int):
            frame.deltas.insert(0, Usage(tokens))
        details = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
        if object_in(details).get("reasoning_tokens"):
            frame.deltas.insert(0, HiddenReasoning())

    @abstractmethod
    def read_part(self, data: Json, frame: Frame) -> None:
        """Adds to `frame` the deltas of one streamed document."""

    @abstractmethod
    def read_whole(self, data: Json, frame: Frame) -> None:
        """Adds to `frame` the deltas of a whole reply."""

    def asking_for_logprobs(self, top: int) -> Json:
        """This and the next are for the formats in which runtimes continue a plain text."""
        raise NotImplementedError

    def logprobs_in(self, reply: Json) -> list[TokenChoice]:
        raise NotImplementedError

    def model_of(self, data: Json) -> str:
        return str(data.get("model") or "")

    @abstractmethod
    def assemble(self, reply: Json, data: Json) -> None:
        """Fold one streamed document into `reply`."""

    def finish_assembly(self, reply: Json) -> Json:
        return reply

    def text_document(self, last: Json, text: str) -> Json:
        """More content, to follow the `last` document of a stream. Every format that has a prefill has this."""
        raise NotImplementedError

    def ending_documents(self, last: Json, reason: str, usage: tuple[int, int] | None) -> list[Json]:
        """The end of a stream, with the prompt's tokens and the answer's. It is for the formats that Ollama speaks."""
        raise NotImplementedError

    def splice(self, first: Json, last: Json, continued: str) -> Splice:
        """Rewrites a new attempt's documents to follow those sent, of which these are the first and the last.

        `continued` is the content that the attempt was prefilled with.
        """
        return lambda data: [data]

    def sign_of_life(self, first: Json, last: Json) -> Json | None:
        """An event that adds nothing to the stream of which these are the first and the last, if there is one."""
        return None

    def encode(self, data: Json) -> bytes:
        return self.framing.template % dump(data)

    def error_body(self, error: GarblegateError) -> Json:
        return {"error": error.for_client()}

    def error_frame(self, error: GarblegateError, last: Json | None) -> bytes:
        return self.encode(self.error_body(error))


def token_choices(entries: Any) -> list[TokenChoice]:
    """From the shape that OpenAI's chat has, which llama-server and Ollama also give for a plain text."""
    return [
        (entry["token"], [(one["token"], one["logprob"]) for one in entry.get("top_logprobs") or ()])
        for entry in objects_in(entries)
    ]


def reported(error: Any) -> UpstreamUnavailable:
    """A back end's own error event, as a failed attempt."""
    message = error.get("message", error) if isinstance(error, dict) else error
    failure = UpstreamUnavailable("reported an error")
    failure.quote = f": {str(message)[:300]!r}"
    failure.overflow = ContextLengthExceeded.read({"error": error})
    return failure
