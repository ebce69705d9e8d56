"""Loading a `Llama`, checking it, and keeping it within its window."""

import ctypes
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from garblegate.engines.loading import check_known_answers, check_split, explain_load_failure, on_first_sound_device
from garblegate.errors import ContextLengthExceeded, SetupError
from garblegate.wire.documents import Json
from garblegate.wire.openai_choices import usage_of

DEFAULT_WINDOW = 8192  # the library's own is 512, which a short chat outgrows


class TokenCounter:
    """Stands between a `Llama` and its own `generate`, to count tokens and keep them within the trained window."""

    def __init__(self, llama: Any, window: int, prefill: str) -> None:
        """The `prefill` goes after the prompt, whichever of the library's chat handlers rendered that."""
        self._prefill = llama.tokenize(prefill.encode(errors="replace"), add_bos=False, special=True) if prefill else []
        self._llama, self._window = llama, window
        self.prompt_tokens = self.completion_tokens = 0

    def __enter__(self) -> "TokenCounter":
        self._llama.generate = partial(self._generate, self._llama.generate)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        del self._llama.generate
        if isinstance(error, ValueError) and "exceed context window" in str(error):
            raise ContextLengthExceeded(None, min(self._llama.n_ctx(), self._window), str(error)) from None

    def _generate(self, generate: Callable[..., Iterator[int]], tokens: Sequence[int], **options: Any) -> Iterator[int]:
        import llama_cpp

        tokens = [*tokens, *self._prefill]
        if len(tokens) >= self._window:
            raise ContextLengthExceeded(len(tokens), self._window)
        self.prompt_tokens = len(tokens)
        for token in itertools.islice(generate(tokens, **options), self._window - len(tokens)):
            self.completion_tokens += not llama_cpp.llama_vocab_is_eog(self._llama._model.vocab, token)
            yield token


def generate(
    llama: Any, window: int, create: Callable[..., Any], keywords: Json, with_usage: bool, prefill: str = ""
) -> Generator[Json]:
    """The library's reply as a server would send it: its chunks and then their usage, or one whole document.

    A generation that is not read to its end leaves nothing in the cache.
    """
    try:
        with TokenCounter(llama, window, prefill) as counter:
            reply = create(**keywords)
            yield from reply if keywords.get("stream") else [reply]
    except BaseException:
        forget(llama)
        raise
    if keywords.get("stream") and with_usage:
        yield {"choices": [], "usage": usage_of(counter.prompt_tokens, counter.completion_tokens)}


def trained_window(llama: Any) -> int:
    return int(llama._model.n_ctx_train())


def forget(llama: Any) -> None:
    """`reset` alone leaves the cache's numbers in place, and a NaN among them spreads even when masked."""
    llama.reset()
    llama._ctx.kv_cache_clear()


def check_llama(llama: Any) -> None:
    def answer(request: Json) -> Any:
        create = llama.create_chat_completion if "messages" in request else llama.create_completion
        return create(**{key: value for key, value in request.items() if key != "model"})

    check_known_answers(answer)
    forget(llama)


def load_llama(file: str, device: str = "CPU", fall_back: bool = True, check: bool = True, **arguments: Any) -> Any:
    """`arguments` are those of `Llama`. The window is the trained one, up to 8,192, unless `n_ctx` is given."""
    arguments = {
        "verbose": False,
        "n_ctx": DEFAULT_WINDOW,
        **arguments,
        "tensor_split": check_split(arguments.get("tensor_split")),
    }
    try:
        import llama_cpp
    except ImportError as error:
        raise SetupError("This needs llama-cpp-python: install garblegate's `llama-cpp` extra.") from error

    def load(device: str) -> Any:
        if device != "CPU" and (device.startswith("NPU") or not llama_cpp.llama_supports_gpu_offload()):
            raise SetupError(f"This build of llama-cpp-python has no support for the {device}.")
        layers = 0 if device == "CPU" else arguments.get("n_gpu_layers") or -1
        with _runtime_log(llama_cpp) as lines:
            try:
                llama = llama_cpp.Llama(file, **{**arguments, "n_gpu_layers": layers})
            except ValueError as error:
                raise explain_load_failure(error, "".join(lines)) from error
        try:
            if check:
                check_llama(llama)
        except SetupError:
            llama.close()
            raise
        return llama

    wanted = "GPU" if device.upper() == "CPU" and arguments.get("n_gpu_layers") else device.upper()
    return on_first_sound_device(load, wanted, fall_back)


@contextmanager
def _runtime_log(llama_cpp: Any) -> Iterator[list[str]]:
    lines: list[str] = []
    callback = llama_cpp.llama_log_callback(lambda level, text, _: lines.append(text.decode(errors="replace")))
    llama_cpp.llama_log_set(callback, ctypes.c_void_p(0))
    try:
        yield lines
    finally:
        llama_cpp.llama_log_set(llama_cpp._logger.llama_log_callback, ctypes.c_void_p(0))
