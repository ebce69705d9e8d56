"""llama-cpp-python's `Llama`, guarded."""

import inspect
import json
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, Unpack

from garblegate.engines.call_queue import CallQueue
from garblegate.engines.llama_cpp import check_llama, forget, generate, trained_window
from garblegate.errors import InvalidRequest
from garblegate.sdk.local_model import LocalModel, as_reply
from garblegate.sdk.options import Options
from garblegate.steps import Head, Send
from garblegate.wire import CHAT, COMPLETIONS
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, as_bytes, dump
from garblegate.wire.prompts import split_prefill

# What garblegate may have set in a request.
CHANGEABLE = (
    "messages",
    "prompt",
    "max_tokens",
    "stream",
    "seed",
    "temperature",
    "repeat_penalty",
    "frequency_penalty",
)


class GuardedLlama:
    """Has the methods of `Llama`. Those that generate text are guarded, and return what they would have."""

    def __init__(
        self, llama: Any, *, check: bool = True, window: int | None = None, **options: Unpack[Options]
    ) -> None:
        """`window` replaces the trained window, for deliberate rope scaling."""
        self.llama = llama
        self._window = window or trained_window(llama)
        self._model = LocalModel(options)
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
        # No other back end could honour a grammar object or a callback.
        is_portable = plain.keys() >= given.keys()
        if given.get("grammar"):
            plain["grammar"] = "the caller's own"
        with self._queue.take(abandon):
            yield from self._model.documents(
                wire, plain, partial(self._answer, wire, create, given, plain), is_portable
            )

    def _answer(self, wire: Format, create: Any, given: Json, plain: Json, send: Send) -> Generator[Head | bytes]:
        if send.path != wire.paths[0]:  # a question that only a server could answer
            yield Head(404, [])
            return
        asked, prefill = json.loads(as_bytes(send.body)), ""
        if wire is CHAT:
            asked["messages"], prefill = split_prefill(asked)
        left_out = plain.keys() - asked.keys()
        keywords = {key: value for key, value in given.items() if key not in left_out}
        keywords |= {key: asked[key] for key in CHANGEABLE if key in asked}
        if "cache_prompt" in asked:
            forget(self.llama)
        documents = generate(self.llama, self._window, create, keywords, not given.get("stream"), prefill)
        yield from as_reply(documents, wire, bool(keywords.get("stream")))


def _is_json(value: Any) -> bool:
    try:
        dump(value)
    except (TypeError, ValueError):
        return False
    return True
