"""llama-cpp-python's `Llama`, guarded."""

import inspect
import json
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any, Unpack

import httpx2

from garblegate.adapters.runtime import Runtime
from garblegate.drivers.blocking import drive
from garblegate.drivers.upstream import BlockingUpstream
from garblegate.errors import InvalidRequest
from garblegate.guard.backend import Backend
from garblegate.guard.exchange import Exchange
from garblegate.guard.health import Repair
from garblegate.guard.messages import Head, Send
from garblegate.inprocess.llama_model import Meter, check_llama, forget, trained_window
from garblegate.inprocess.turns import Turns
from garblegate.sdk.fleet import Fleet, Options
from garblegate.sdk.http import HttpUpstream
from garblegate.wire import CHAT, COMPLETIONS
from garblegate.wire.base import Format
from garblegate.wire.documents import JSON_TYPE, Json, as_bytes, dump, load_reply
from garblegate.wire.framing import Splitter


class LocalLlama(Runtime):
    """A `Llama` in this process, as a back end."""

    streams_like_whole = True
    default_completion_tokens = math.inf  # the library's own default is always stated

    def remedied(self, wire: Format, document: Json, remedy: Repair) -> Json:
        return {**document, "cache_prompt": False}


class GuardedLlama:
    """Has the methods of `Llama`. Those that generate text are guarded, and return what they would have."""

    def __init__(
        self, llama: Any, *, check: bool = True, window: int | None = None, **options: Unpack[Options]
    ) -> None:
        """`window` replaces the trained window, for deliberate rope scaling."""
        self.llama = llama
        self._window = window or trained_window(llama)
        self._fleet = Fleet(options)
        self._policy = self._fleet.policy(Backend("local", runtime=LocalLlama(), in_process=True), waits_for_model=True)
        transport = httpx2.HTTPTransport() if self._fleet.roots else None
        self._fallbacks: dict[str, BlockingUpstream] = {
            name: HttpUpstream(httpx2, transport, root, patience=self._policy.patience).stream
            for name, root in self._fleet.roots.items()
        }
        self._turns = Turns()
        if check:
            check_llama(llama)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.llama, name)

    def create_completion(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(COMPLETIONS, self.llama.create_completion, arguments, keywords)

    __call__ = create_completion

    def create_chat_completion(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(CHAT, self.llama.create_chat_completion, arguments, keywords)

    def create_chat_completion_openai_v1(self, *arguments: Any, **keywords: Any) -> Any:
        return type(self.llama).create_chat_completion_openai_v1(self, *arguments, **keywords)

    def _call(self, wire: Format, create: Any, arguments: tuple[Any, ...], keywords: Json) -> Any:
        given = inspect.signature(create).bind(*arguments, **keywords).arguments
        superseded = False

        def abandon() -> None:
            nonlocal superseded
            superseded = True
            documents.close()

        def stream() -> Iterator[Json]:
            yield from documents
            if superseded:
                raise InvalidRequest("invalid_request", "This stream was ended by a later call on the same thread.")

        documents = self._documents(wire, create, given, abandon)
        return stream() if given.get("stream") else list(documents).pop()

    def _documents(self, wire: Format, create: Any, given: Json, abandon: Callable[[], None]) -> Generator[Json]:
        plain = {key: value for key, value in given.items() if _is_json(value)}
        if wire is COMPLETIONS:  # the library's default is 16, and its word for no limit is 0
            plain["max_tokens"] = given.get("max_tokens", 16) or None
        exchange = Exchange(wire.read_request(wire.paths[0], [], dump(plain)), self._policy)
        # No other back end could honour a grammar object or a callback.
        others = self._fallbacks if plain.keys() >= given.keys() else dict.fromkeys(self._fallbacks, _cannot_serve)
        upstreams: dict[str, Any] = {
            **others,
            self._policy.backends[0].name: partial(self._answer, wire, create, given),
        }
        splitter, streaming = Splitter(wire.framing), False
        try:
            with self._turns.take(abandon), closing(drive(exchange.run(), upstreams)) as parts:
                for part in parts:
                    if exchange.error:
                        raise exchange.error
                    if isinstance(part, Head):
                        streaming = not part.get("content-type").startswith(JSON_TYPE)
                    elif isinstance(part, bytes):
                        frames = map(wire.decode, splitter.feed(part))
                        yield from (f.data for f in frames if f.data) if streaming else [load_reply(part)]
        except Exception as error:
            if error is not exchange.error:
                exchange.outcome.result = "refused"
            raise
        finally:
            self._fleet.report(exchange.outcome)
            self._fleet.tend_in_background(self._policy, self._fallbacks)

    def _answer(self, wire: Format, create: Any, given: Json, send: Send) -> Generator[Head | bytes, None, None]:
        if send.timeout:  # a question that only a server could answer
            yield Head(404, [])
            return
        asked = json.loads(as_bytes(send.body))
        keywords = given | {key: asked[key] for key in ("seed", "prompt", "max_tokens") if key in asked}
        keywords["stream"] = bool(asked.get("stream"))
        if "cache_prompt" in asked:
            forget(self.llama)
        try:
            with Meter(self.llama, self._window) as meter:
                reply = create(**keywords)
                yield Head(200, [("Content-Type", wire.framing.content_type if keywords["stream"] else JSON_TYPE)])
                yield from map(wire.encode, reply) if keywords["stream"] else [dump(reply)]
        except BaseException:
            forget(self.llama)
            raise
        if keywords["stream"]:
            usage = {"prompt_tokens": meter.prompt_tokens, "completion_tokens": meter.completion_tokens}
            if not given.get("stream"):
                yield wire.encode({"usage": {**usage, "total_tokens": sum(usage.values())}})
            yield b"data: [DONE]\n\n"


def _cannot_serve(send: Send) -> Generator[Head, None, None]:
    yield Head(501, [])


def _is_json(value: Any) -> bool:
    try:
        dump(value)
    except (TypeError, ValueError):
        return False
    return True
