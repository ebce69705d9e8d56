"""llama-cpp-python's `Llama`, guarded."""

import inspect
import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any, Unpack

import httpx2

from garblegate.adapters.in_process import CallersLlama
from garblegate.backends.backend import Backend
from garblegate.engines.call_queue import CallQueue
from garblegate.engines.llama_cpp import check_llama, forget, generate, trained_window
from garblegate.errors import InvalidRequest
from garblegate.exchange.planner import Planner
from garblegate.sdk.iterators import report
from garblegate.sdk.options import Fallbacks, Options
from garblegate.steps import Do, Head, Send
from garblegate.transports.background import start_on_threads
from garblegate.transports.blocking import drive
from garblegate.transports.httpx_upstream import HttpxUpstream
from garblegate.transports.upstream import BlockingUpstream
from garblegate.wire import CHAT, COMPLETIONS
from garblegate.wire.base import Format
from garblegate.wire.documents import JSON_TYPE, Json, as_bytes, dump, load_reply
from garblegate.wire.framing import Splitter
from garblegate.wire.openai_choices import DONE
from garblegate.wire.request import read_request


class GuardedLlama:
    """Has the methods of `Llama`. Those that generate text are guarded, and return what they would have."""

    def __init__(
        self, llama: Any, *, check: bool = True, window: int | None = None, **options: Unpack[Options]
    ) -> None:
        """`window` replaces the trained window, for deliberate rope scaling."""
        self.llama = llama
        self._window = window or trained_window(llama)
        self._fallbacks = fallbacks = Fallbacks(options)
        home = Backend("local", runtime=CallersLlama(), in_process=True)
        self._router = fallbacks.router_for(home, waits_for_model=True)
        transport = httpx2.HTTPTransport() if fallbacks.roots else None
        self._upstreams: dict[str, BlockingUpstream] = {
            name: HttpxUpstream(httpx2, transport, root, patience=self._router.policy.patience).stream
            for name, root in fallbacks.roots.items()
        }
        self._queue = CallQueue()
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
        request = read_request(wire, wire.paths[0], [], dump(plain))
        planner, upstreams = Planner(request, self._router.route(request)), dict(self._upstreams)
        if plain.keys() < given.keys():  # no other back end could honour a grammar object or a callback
            upstreams = dict.fromkeys(upstreams, _cannot_serve)
        upstreams[self._router.default.name] = partial(self._answer, wire, create, given)
        try:
            with self._queue.take(abandon), closing(drive(planner.run(), upstreams)) as parts:
                yield from _documents_in(parts, wire, planner)
        except Exception as error:
            if error is not planner.error:
                planner.note_refusal(error)
            raise
        finally:
            report(planner.outcome(), self._fallbacks.on_outcome)
            start_on_threads([due for due in self._router.due_upkeep() if not due.backend.in_process], self._upstreams)

    def _answer(self, wire: Format, create: Any, given: Json, send: Send) -> Generator[Head | bytes, None, None]:
        if send.timeout:  # a question that only a server could answer
            yield Head(404, [])
            return
        asked = json.loads(as_bytes(send.body))
        keywords = given | {key: asked[key] for key in ("seed", "prompt", "max_tokens", "stream") if key in asked}
        if "cache_prompt" in asked:
            forget(self.llama)
        streams = keywords.get("stream")
        with closing(generate(self.llama, self._window, create, keywords, not given.get("stream"))) as documents:
            yield Head(200, [("Content-Type", wire.framing.content_type if streams else JSON_TYPE)])
            yield from map(wire.encode if streams else dump, documents)
        if streams:
            yield DONE


def _documents_in(parts: Iterator[Head | bytes | Do], wire: Format, planner: Planner) -> Iterator[Json]:
    """What a client would have been sent, as the library's own objects."""
    splitter, streams = Splitter(wire.framing), False
    for part in parts:
        if planner.error:
            raise planner.error
        if isinstance(part, Head):
            streams = not part.get("content-type").startswith(JSON_TYPE)
        elif isinstance(part, bytes) and streams:
            yield from (frame.data for frame in map(wire.decode, splitter.feed(part)) if frame.data)
        elif isinstance(part, bytes):
            yield load_reply(part)


def _cannot_serve(send: Send) -> Generator[Head, None, None]:
    yield Head(501, [])


def _is_json(value: Any) -> bool:
    try:
        dump(value)
    except (TypeError, ValueError):
        return False
    return True
