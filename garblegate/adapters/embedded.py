"""A model in this process, behind the same bytes that a remote chat server would send."""

import asyncio
import itertools
import json
import logging
import math
import re
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
)

from garblegate.drivers.upstream import Call, Reply
from garblegate.errors import GarblegateError, InvalidRequest, UpstreamUnavailable
from garblegate.guard.messages import Head
from garblegate.inprocess.turns import LONGEST_QUEUE, queue_full
from garblegate.wire import CHAT
from garblegate.wire.documents import JSON_TYPE, Body, Json, as_bytes, buffers_in, dump

log = logging.getLogger(__name__)

# These name the caller, or say how to bill, cache or report. None changes the answer.
HARMLESS = frozenset(
    {"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "keep_alive"}
    | {"prompt_cache_key", "prompt_cache_retention", "cache_prompt", "cache_salt", "id_slot", "request_id", "priority"}
    | {"timings_per_token", "return_progress", "reasoning_format", "include_reasoning", "parallel_tool_calls"}
    # These only tune a sampler that `NEUTRAL` keeps switched off.
    | {"mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold"}
    | {"dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"}
)
# The values at which a field asks for nothing. Many clients send every field that they know, at its default.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "echo": (False,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "n_probs": (0,),
    "tool_choice": ("auto", "none"),
    "function_call": ("auto", "none"),
    "modalities": (["text"],),
    "reasoning_effort": ("none",),
    "verbosity": ("medium",),
    "add_generation_prompt": (True,),
    "continue_final_message": (False,),
    "skip_special_tokens": (True,),
    "include_stop_str_in_output": (False,),
    "ignore_eos": (False,),
    "min_tokens": (0,),
    "max_tokens": (-1,),
    "n_predict": (-1,),
    "n_keep": (0,),
    "repeat_penalty": (1,),
    "repetition_penalty": (1,),
    "repeat_last_n": (64,),
    "length_penalty": (1,),
    "use_beam_search": (False,),
    "tfs_z": (1,),
    "top_n_sigma": (-1,),
    "mirostat": (0,),
    "mirostat_mode": (0,),
    "dynatemp_range": (0,),
    "xtc_probability": (0,),
    "dry_multiplier": (0,),
}
EMPTY: tuple[Any, ...] = (None, "", [], {})
ANY_OBJECT = {"type": "object"}
LARGEST_CHAT = 4 << 20  # bytes. It takes text alone, and this is a million tokens of it

# Engines read a grammar by recursion, and a stack that overflows there ends the whole process.
LONGEST_GRAMMAR = 2**15  # characters
DEEPEST_GRAMMAR = 256  # llama.cpp's own limit; OpenVINO has none
BRACKET_OR_QUOTED = re.compile(r'[()]|"(?:\\.|[^"\\])*+"?|\[(?:\\.|[^]\\])*+]?|#[^\r\n]*')


def _read_bias(bias: Any) -> Any:
    return -math.inf if bias is False else bias  # llama-server's way to forbid a token


def _check_grammar(grammar: str) -> str:
    if "\0" in grammar:
        raise ValueError("an engine would stop reading it at its NUL character")
    brackets = BRACKET_OR_QUOTED.findall(grammar)
    depths = itertools.accumulate({"(": 1, ")": -1}.get(found, 0) for found in brackets)
    if max(depths, default=0) > DEEPEST_GRAMMAR:
        raise ValueError(f"its brackets are nested more than {DEEPEST_GRAMMAR} deep")
    return grammar


Bias = Annotated[float, Field(le=100), BeforeValidator(_read_bias)]
Grammar = Annotated[str, Field(max_length=LONGEST_GRAMMAR), AfterValidator(_check_grammar)]


def cannot_take(field: str, reason: str) -> InvalidRequest:
    return InvalidRequest("invalid_request", f"An embedded model cannot take {field}: {reason.rstrip('.')}.")


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: str
    content: str | list[TextPart]
    name: str | None = None
    tool_calls: list[Any] | None = Field(None, max_length=0)
    function_call: None = None
    images: list[Any] | None = Field(None, max_length=0)
    audio: None = None

    @property
    def turn(self) -> Json:
        text = self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)
        return {"role": self.role, "content": text} | ({"name": self.name} if self.name else {})


class NamedSchema(BaseModel):
    body: Json = Field({}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None
    body: Json | None = Field(None, alias="schema")
    """Where llama.cpp's clients put it."""

    @property
    def schema_wanted(self) -> Json | None:
        if self.type == "text":
            return None
        return (self.json_schema.body if self.json_schema else self.body) or ANY_OBJECT


class ChatRequest(BaseModel):
    """What an embedded model can do. Asking for more is refused, not ignored. Sampling defaults are llama.cpp's."""

    model_config = ConfigDict(extra="forbid")

    messages: list[Message] = Field(min_length=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    n_predict: int | None = Field(None, ge=1)
    temperature: float = Field(0.8, ge=0, le=100)
    top_p: float = Field(0.95, gt=0, le=1)
    top_k: int = Field(40, ge=1, le=2**31)
    min_p: float = Field(0.05, ge=0, lt=1)
    typical_p: float = Field(1, gt=0, le=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    repeat_penalty: float = Field(
        1, ge=0.01, le=100, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )
    logit_bias: dict[NonNegativeInt, Bias] = {}
    seed: int | None = None
    stop: Annotated[str, Field(min_length=1)] | list[Annotated[str, Field(min_length=1)]] = []
    grammar: Grammar = ""
    json_schema: Json | None = None
    response_format: ResponseFormat = ResponseFormat.model_validate({})
    stream: bool = False
    stream_options: dict[str, Any] = {}

    @property
    def turns(self) -> list[Json]:
        return [message.turn for message in self.messages]

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens or self.n_predict

    @property
    def schema_wanted(self) -> Json | None:
        return self.response_format.schema_wanted if self.json_schema is None else self.json_schema or ANY_OBJECT

    @property
    def constraint(self) -> str | None:
        """The field that sets the answer's form. Raises `InvalidRequest` if more than one does."""
        forms = {
            "grammar": self.grammar,
            "json_schema": self.json_schema is not None,
            "response_format": self.response_format.schema_wanted,
        }
        given = [field for field, form in forms.items() if form]
        if len(given) > 1:
            raise cannot_take(" with ".join(given), "an answer can follow only one")
        return given[0] if given else None


@dataclass(frozen=True, slots=True)
class Generation:
    finish: str
    prompt_tokens: int
    completion_tokens: int


class Model(Protocol):
    name: str
    window: int

    def generate(self, request: ChatRequest, emit: Callable[[str], bool]) -> Generation:
        """Passes on each piece of text until it is answered False. Raises `InvalidRequest` before the first."""


class Embedded:
    """Serves one request at a time, on a thread of its own."""

    def __init__(self, model: Model, context_window: int | None = None) -> None:
        model.window = min(model.window, context_window or model.window)
        self.name = model.name
        self._model = model
        self._thread = ThreadPoolExecutor(1, "garblegate-model")
        self._running: set[threading.Event] = set()

    async def open(self, call: Call) -> Reply:
        route = call.method, call.path.partition("?")[0]
        try:
            if route == ("GET", "/v1/models"):
                listed = {"id": self.name, "object": "model", "created": 0, "owned_by": "garblegate"}
                listed["context_length"] = self._model.window
                return _whole(200, {"object": "list", "data": [listed]})
            if route[0] != "POST" or route[1] not in CHAT.paths or not isinstance(call.body, bytes | list):
                raise InvalidRequest("not_found", "An embedded model serves /v1/chat/completions and /v1/models.", 404)
            if len(self._running) >= LONGEST_QUEUE:
                raise queue_full()
            request = await asyncio.to_thread(_read_request, call.body)
            stream = await self._chat(request)
            return stream if request.stream else await _assembled(stream)
        except GarblegateError as error:
            return _whole(error.status, CHAT.error_body(error))

    def explain(self, error: Exception) -> None:
        return None

    async def close(self) -> None:
        for stopped in self._running:
            stopped.set()
        await asyncio.to_thread(self._thread.shutdown)

    async def _chat(self, request: ChatRequest) -> Reply:
        loop, stopped = asyncio.get_running_loop(), threading.Event()
        frames: asyncio.Queue[bytes] = asyncio.Queue()
        started: asyncio.Future[InvalidRequest | None] = loop.create_future()

        def deliver(frame: bytes) -> None:
            frames.put_nowait(frame)
            if not started.done():
                started.set_result(None)

        def send(frame: bytes) -> bool:
            loop.call_soon_threadsafe(deliver, frame)
            return not stopped.is_set()

        self._running.add(stopped)
        work = loop.run_in_executor(self._thread, self._stream, request, send, stopped)
        work.add_done_callback(lambda _: self._running.discard(stopped))
        try:
            await asyncio.wait([started, work], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            stopped.set()
            raise
        if not started.done() and (refusal := work.result()):
            raise refusal
        return Reply(Head(200, [("Content-Type", CHAT.framing.content_type)]), frames.get, stopped.set)

    def _stream(
        self, request: ChatRequest, send: Callable[[bytes], bool], stopped: threading.Event
    ) -> InvalidRequest | None:
        envelope: Json = {"id": f"chatcmpl-{secrets.token_hex(12)}", "object": "chat.completion.chunk"}
        envelope |= {"created": int(time.time()), "model": self.name}
        opening = {"role": "assistant"}

        def say(delta: Json, finish: str | None = None) -> bool:
            choice = {"index": 0, "delta": opening | delta, "finish_reason": finish}
            opening.clear()
            return send(CHAT.encode({**envelope, "choices": [choice]}))

        if stopped.is_set():
            return None
        try:
            made = self._model.generate(request, lambda text: say({"content": text}))
        except InvalidRequest as refusal:
            return refusal
        except Exception as error:
            log.error("%s failed to generate: %s", self.name, ascii(error))
            send(CHAT.error_frame(UpstreamUnavailable(str(error)), None))
        else:
            say({}, made.finish)
            if request.stream_options.get("include_usage") or not request.stream:
                usage = {"prompt_tokens": made.prompt_tokens, "completion_tokens": made.completion_tokens}
                send(CHAT.encode({**envelope, "choices": [], "usage": {**usage, "total_tokens": sum(usage.values())}}))
            send(b"data: [DONE]\n\n")
        send(b"")
        return None


def _read_request(body: Body) -> ChatRequest:
    if sum(map(len, buffers_in(body))) > LARGEST_CHAT:
        raise InvalidRequest("request_too_large", f"An embedded model takes at most {LARGEST_CHAT >> 20} MiB.", 413)
    try:
        return ChatRequest.model_validate(
            {key: value for key, value in json.loads(as_bytes(body)).items() if _asks_for_something(key, value)}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        reason = "it has no such feature" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise cannot_take(".".join(map(str, problem["loc"])), reason) from None


def _asks_for_something(field: str, value: Any) -> bool:
    if field == "json_schema":
        return value is not None  # an empty schema still asks for JSON
    return field not in HARMLESS and value not in EMPTY and value not in NEUTRAL.get(field, ())


async def _assembled(stream: Reply) -> Reply:
    reply: Json = {}
    try:
        while raw := await stream.read():
            CHAT.assemble(reply, CHAT.decode(raw).data or {})
    finally:
        stream.close()
    return _whole(200, CHAT.finish_assembly(reply))


def _whole(status: int, document: Json) -> Reply:
    parts = [b"", dump(document)]

    async def read() -> bytes:
        return parts.pop()

    return Reply(Head(status, [("Content-Type", JSON_TYPE)]), read, parts.clear)
