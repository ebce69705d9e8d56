"""Serves an embedded model as an upstream."""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from garblegate.engines.call_queue import LONGEST_QUEUE, queue_full
from garblegate.engines.embedded.request import ChatRequest, read_chat
from garblegate.errors import GarblegateError, InvalidRequest, UpstreamUnavailable
from garblegate.steps import Head
from garblegate.transports.upstream import Call, Reply
from garblegate.wire import CHAT
from garblegate.wire.documents import JSON_TYPE, Json, dump
from garblegate.wire.openai_choices import DONE

log = logging.getLogger(__name__)


class Model(Protocol):
    name: str
    window: int

    def generate(self, request: ChatRequest, emit: Callable[[Json], bool]) -> None:
        """Passes on each chunk until it is answered False. Raises `InvalidRequest` before the first."""


class EmbeddedServer:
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
            request = await asyncio.to_thread(read_chat, call.body)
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
        identity: Json = {"id": f"chatcmpl-{secrets.token_hex(12)}", "object": "chat.completion.chunk"}
        identity |= {"created": int(time.time()), "model": self.name}
        if stopped.is_set():
            return None
        try:
            self._model.generate(request, lambda chunk: send(CHAT.encode(chunk | identity)))
        except InvalidRequest as refusal:
            return refusal
        except Exception as error:
            log.error("%s failed to generate: %s", self.name, ascii(error))
            send(CHAT.error_frame(UpstreamUnavailable(str(error)), None))
        else:
            send(DONE)
        send(b"")
        return None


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
