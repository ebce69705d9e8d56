"""A model in this process, behind the same bytes that a remote chat server would send."""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, Field, ValidationError

from garblegate.drivers.upstream import Call, Reply
from garblegate.errors import GarblegateError, InvalidRequest, UpstreamUnavailable
from garblegate.guard.messages import Head
from garblegate.inprocess.turns import LONGEST_QUEUE, queue_full
from garblegate.wire import CHAT
from garblegate.wire.documents import JSON_TYPE, Json, dump, load_request

log = logging.getLogger(__name__)


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: str
    content: str | list[TextPart]

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)


class ChatRequest(BaseModel):
    """What an embedded model can do. Asking for more is refused, not ignored. Sampling defaults are llama.cpp's."""

    messages: list[Message] = Field(min_length=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(0.8, ge=0, le=100)
    top_p: float = Field(0.95, gt=0, le=1)
    top_k: int = Field(40, ge=1, le=2**31)
    min_p: float = Field(0.05, ge=0, lt=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    seed: int | None = None
    stop: Annotated[str, Field(min_length=1)] | list[Annotated[str, Field(min_length=1)]] = []
    response_format: dict[str, Any] = {}
    stream: bool = False
    stream_options: dict[str, Any] = {}
    n: Literal[1] = 1
    logprobs: Literal[False] = False
    tools: list[Any] = Field([], max_length=0)

    @property
    def turns(self) -> list[Json]:
        return [{"role": message.role, "content": message.text} for message in self.messages]

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def json_schema(self) -> Any:
        if self.response_format.get("type", "text") == "text":
            return None
        described = self.response_format.get("json_schema")
        return (isinstance(described, dict) and described.get("schema")) or {"type": "object"}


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
            if route[0] != "POST" or route[1] not in CHAT.paths or not isinstance(call.body, bytes):
                raise InvalidRequest("not_found", "An embedded model serves /v1/chat/completions and /v1/models.", 404)
            if len(self._running) >= LONGEST_QUEUE:
                raise queue_full()
            request = _read_request(call.body)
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


def _read_request(body: bytes) -> ChatRequest:
    try:
        return ChatRequest.model_validate(
            {key: value for key, value in load_request(body).items() if value is not None}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InvalidRequest("invalid_request", f"An embedded model cannot take {where}: {problem['msg']}.") from None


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
