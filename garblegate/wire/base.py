"""What every format has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from garblegate.detectors.api import ChannelKind, Context
from garblegate.errors import GarblegateError, UpstreamUnavailable
from garblegate.wire.documents import Json, dump, load_reply, load_request, object_in, objects_in, text_of
from garblegate.wire.framing import SSE

Channel = tuple[ChannelKind, int, int | str]
"""A kind of text, the choice that it belongs to, and which tool call it is."""
Splice = Callable[[Json], list[Json]]
MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
"""What reading a document of the wrong shape raises."""
WRONG_FORMAT = "sent a reply that is not in the format of the request"


class Frame:
    """A back end's bytes, and what they say. There is one for each token, so it is made with the least work."""

    finishes: Sequence[tuple[int, str]] = ()
    """Choices that end here, each with its reason in OpenAI's words."""
    final = False
    progress = False
    """It reports on the prompt's processing, which is no use to the client later."""
    output_tokens = 0
    """Set where the finish reason alone cannot tell that the tokens ran out."""

    def __init__(self, raw: bytes, data: Json | None = None) -> None:
        self.raw = raw
        self.data = data
        self.texts: list[tuple[Channel, str]] = []


@dataclass(slots=True)
class Request:
    format: "Format"
    path: str
    headers: list[tuple[str, str]]
    body: bytes
    document: Json
    context: Context
    stream: bool
    choices: int
    offers_tools: bool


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
    limit_key = "max_tokens"
    usage_keys = ("prompt_tokens", "completion_tokens")

    def read_request(self, path: str, headers: list[tuple[str, str]], body: bytes) -> Request:
        document = load_request(body)
        stream = self.streams_by_default if document.get("stream") is None else bool(document["stream"])
        context, choices = self.context(document), self.count_choices(document)
        return Request(self, path, headers, body, document, context, stream, choices, bool(document.get("tools")))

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
        return True

    def as_stream(self, request: Json) -> Json:
        return {**request, "stream": True}

    def afresh(self, request: Json, seed: int) -> Json:
        """The same request with a new seed, past the prompt cache of llama-server and of vLLM."""
        return self.with_sampling(request, {"seed": seed, "cache_prompt": False, "cache_salt": str(seed)})

    def with_sampling(self, request: Json, settings: Json) -> Json:
        return request | settings

    def with_limit(self, request: Json, tokens: int) -> Json:
        others = [key for key in ("max_completion_tokens", "n_predict") if key in request]
        return self.with_sampling(request, dict.fromkeys([self.limit_key, *others], tokens))

    def turns(self, request: Json) -> list[Json] | None:
        """A chat as plain roles and texts, to measure it by. None where the prompt is not a chat."""
        return None

    def tools(self, request: Json) -> list[Json]:
        """The tools on offer, in the shape of OpenAI's chat."""
        functions = [object_in(tool.get("function")) or tool for tool in objects_in(request.get("tools"))]
        described = ({"parameters": function.get("input_schema"), **function} for function in functions)
        return [{"type": "function", "function": function} for function in described]

    def prefill(self, request: Json, text: str) -> Json | None:
        """The request for the rest of an answer that began with `text`, if the format has one."""
        return None

    def usage_in(self, data: Json) -> Json:
        """The part of a document that has the `usage_keys`, if any does."""
        return object_in(data.get("usage"))

    def decode(self, raw: bytes, whole: bool = False) -> Frame:
        """`raw` is one frame of a stream, or a `whole` reply."""
        payload = raw if whole else self.framing.payload(raw)
        if not whole and payload in (b"", b"[DONE]"):
            frame = Frame(raw)
            frame.final = bool(payload) and self.ends_with_done
            return frame
        try:
            data = load_reply(payload)
            if type(data) is list:
                data = {"results": data}
            if error := data.get("error"):
                raise reported(error)
            frame = Frame(raw, data)
            if whole:
                self.read_whole(data, frame)
                frame.final = True
            else:
                self.read_part(data, frame)
        except MALFORMED:
            raise UpstreamUnavailable(WRONG_FORMAT) from None
        return frame

    @abstractmethod
    def read_part(self, data: Json, frame: Frame) -> None:
        """Note in `frame` what one streamed document says."""

    @abstractmethod
    def read_whole(self, data: Json, frame: Frame) -> None:
        """Note in `frame` what a whole reply says."""

    def model_of(self, data: Json) -> str:
        return str(data.get("model") or "")

    @abstractmethod
    def assemble(self, reply: Json, data: Json) -> None:
        """Fold one streamed document into `reply`."""

    def finish_assembly(self, reply: Json) -> Json:
        return reply

    def splice(self, first: Json, last: Json) -> Splice:
        """Rewrites a new attempt's documents to follow those sent, of which these are the first and the last."""
        return lambda data: [data]

    def encode(self, data: Json) -> bytes:
        return self.framing.template % dump(data)

    def error_body(self, error: GarblegateError) -> Json:
        return {"error": error.as_json()}

    def error_frame(self, error: GarblegateError, last: Json | None) -> bytes:
        return self.encode(self.error_body(error))


def reported(error: Any) -> UpstreamUnavailable:
    """A back end's own error event, as a failed attempt."""
    message = error.get("message", error) if isinstance(error, dict) else error
    failure = UpstreamUnavailable("reported an error")
    failure.quote = f": {str(message)[:300]!r}"
    return failure


def token_budget(*limits: Any) -> float:
    """The first limit that is set. Runtimes read a negative one as none."""
    limit = next((limit for limit in limits if isinstance(limit, int)), -1)
    return math.inf if limit < 0 else limit


def said_to_model(messages: Any) -> str:
    """The text of a chat, without the model's own turns."""
    return text_of([message for message in objects_in(messages) if message.get("role") != "assistant"])


def is_prefilled(messages: Any) -> bool:
    return any(message.get("role") == "assistant" for message in objects_in(messages)[-1:])


def count_prompts(prompt: Any) -> int:
    """A list is several prompts, unless it has token numbers in it."""
    return len(prompt) if isinstance(prompt, list) and not any(isinstance(part, int) for part in prompt) else 1


def plain_turns(system: Any, messages: Any) -> list[Json]:
    """A tool's result keeps that role, whatever the format calls it, since it does not start a new turn."""
    turns = [{"role": "system", "content": text_of(system)}] if system else []
    for message in objects_in(messages):
        parts = [message, *objects_in(message.get("content"))]
        calls = [part.get(key) for part in parts for key in ("tool_calls", "input", "arguments") if part.get(key)]
        is_result = any(part.get("type") in ("tool_result", "function_call_output") for part in parts)
        role = "tool" if is_result else str(message.get("role", "assistant")).replace("developer", "system")
        turns.append({"role": role, "content": text_of(message) + "".join(dump(call).decode() for call in calls)})
    return turns


def prefill_chat(request: Json, text: str) -> Json:
    messages = request["messages"]
    if is_prefilled(messages):
        messages, text = messages[:-1], text_of(messages[-1]) + text
    return {**request, "messages": [*messages, {"role": "assistant", "content": text}]}


def prefill_prompt(request: Json, text: str) -> Json | None:
    continuable = isinstance(request.get("prompt"), str) and not request.get("echo")
    return {**request, "prompt": request["prompt"] + text} if continuable else None
