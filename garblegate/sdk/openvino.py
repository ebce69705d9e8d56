"""openvino-genai's `LLMPipeline`, guarded."""

from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from garblegate.engines.call_queue import CallQueue
from garblegate.engines.models.openvino import import_genai, trained_window
from garblegate.engines.openvino import check_pipeline, count_within, finish_of
from garblegate.errors import ContextLengthExceeded, InvalidRequest, SetupError
from garblegate.sdk.guard import Guard
from garblegate.sdk.iterators import OnOutcome, recorded
from garblegate.wire.documents import Json
from garblegate.wire.prompts import prompt_of, said_to_model

UNJUDGED_TOKENS = 4  # the text streamer lags its tokens by three, so the guard has not seen the latest
NOT_SET = 2**64 - 1  # SIZE_MAX, the library's word for no limit


class GuardedPipeline:
    """Has the methods of `LLMPipeline`. `generate` is guarded, and returns what it would have."""

    def __init__(
        self,
        pipeline: Any,
        *,
        model: str | Path | None = None,
        window: int | None = None,
        check: bool = True,
        on_outcome: OnOutcome = None,
        reference: bool | str = True,
        sensitivity: float = 1.0,
    ) -> None:
        """A pipeline does not know its trained window, so give that, or the `model` file or folder that it loaded."""
        if not window and model is None:
            raise SetupError("An LLMPipeline does not know its window. Pass model=PATH, or window=TOKENS.")
        self.pipeline = pipeline
        self._window = window or trained_window(Path(model or ""))
        self._genai, self._tokenizer = import_genai(), pipeline.get_tokenizer()
        self._on_outcome, self._reference, self._sensitivity = on_outcome, reference, sensitivity
        self._queue = CallQueue()
        self._chat: list[Json] | None = None
        if check:
            check_pipeline(pipeline)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pipeline, name)

    def start_chat(self, system_message: str = "") -> None:
        """The history is kept here, since the pipeline's own cannot drop an answer that was judged at its end."""
        self._chat = [{"role": "system", "content": system_message}] if system_message else []

    def finish_chat(self) -> None:
        self._chat = None

    def generate(self, inputs: Any, generation_config: Any = None, streamer: Any = None, **settings: Any) -> Any:
        with self._queue.take():
            config = self._copy_config(generation_config or self.pipeline.get_generation_config())
            config.update_generation_config(**settings)
            if self._chat is None or not isinstance(inputs, str):
                result = self._generate([inputs] if isinstance(inputs, str) else inputs, config, streamer)
            else:
                chat = [*self._chat, {"role": "user", "content": inputs}]
                result = self._generate(self._genai.ChatHistory(chat), config, streamer)
                self._chat = [*chat, {"role": "assistant", "content": result.texts[0]}]
        return result.texts[0] if isinstance(inputs, str) and len(result.texts) == 1 else result

    __call__ = generate

    def _generate(self, inputs: Any, config: Any, streamer: Any) -> Any:
        prompts, counts = zip(*self._measure(inputs, config), strict=True)
        config.max_new_tokens = min(_tokens_asked_for(config, max(counts)), self._window - max(counts))
        streams = len(prompts) == 1 and config.num_return_sequences == 1 and not config.is_beam_search()
        with recorded(guard := self._guard(prompts[0]), self._on_outcome) as usage:
            if streams:
                guarding = _streamer_class(self._genai)(self._tokenizer, guard, streamer)
                result = self.pipeline.generate(inputs, config, guarding)
                guarding.finish(finish_of(result))
            else:
                result = self.pipeline.generate(inputs, config, streamer)
                texts = getattr(result, "texts", None) or self._tokenizer.decode(result.tokens)
                for index, text in enumerate(texts):
                    whole = self._guard(prompts[index // config.num_return_sequences])
                    whole.feed(text)
                    whole.finish(finish_of(result, index))
            usage.prompt_tokens = sum(counts)
            usage.completion_tokens = result.perf_metrics.get_num_generated_tokens()
        return result

    def _copy_config(self, config: Any) -> Any:
        """The library has no way to copy one, and the caller's own must not change."""
        copy = self._genai.GenerationConfig()
        for name, member in vars(type(config)).items():
            if isinstance(member, property) and member.fset:
                setattr(copy, name, getattr(config, name))
        return copy

    def _guard(self, prompt: str) -> Guard:
        return Guard(prompt, reference=self._reference, sensitivity=self._sensitivity)

    def _measure(self, inputs: Any, config: Any) -> list[tuple[str, int]]:
        """What was said to the model in each prompt, and the prompt's tokens."""
        tokenizer = self._tokenizer
        if isinstance(inputs, self._genai.ChatHistory):
            rendered = tokenizer.apply_chat_template(inputs, add_generation_prompt=True)
            prompt = prompt_of(said_to_model(inputs.get_messages()))
            return [(prompt, count_within(self._window, tokenizer, rendered))]
        if isinstance(inputs, list):
            templated = config.apply_chat_template and tokenizer.chat_template
            chats = ([{"role": "user", "content": text}] for text in inputs)
            prompts = [tokenizer.apply_chat_template(chat, True) for chat in chats] if templated else inputs
            counts = [count_within(self._window, tokenizer, prompt) for prompt in prompts]
            return list(zip(inputs, counts, strict=True))
        tokens = getattr(inputs, "input_ids", inputs)
        if tokens.shape[1] >= self._window:
            raise ContextLengthExceeded(tokens.shape[1], self._window)
        return [(text, tokens.shape[1]) for text in tokenizer.decode(tokens)]


def _tokens_asked_for(config: Any, prompt_tokens: int) -> int:
    """As in the library, `max_length` counts only where `max_new_tokens` is not set."""
    if config.max_new_tokens != NOT_SET:
        return int(config.max_new_tokens)
    if config.max_length <= prompt_tokens:
        problem = f"max_length is {config.max_length}, and the prompt alone has {prompt_tokens} tokens."
        raise InvalidRequest("invalid_request", problem)
    return int(config.max_length - prompt_tokens)


@cache
def _streamer_class(genai: Any) -> Callable[..., Any]:
    status = genai.StreamingStatus

    class GuardingStreamer(genai.StreamerBase):  # type: ignore[misc]
        """Feeds the guard, and passes what is safe to the caller's streamer, as text or as tokens."""

        def __init__(self, tokenizer: Any, guard: Guard, streamer: Any) -> None:
            super().__init__()
            self._guard, self._streamer = guard, streamer
            self._pieces: list[str] = []
            self._decoder = genai.TextStreamer(tokenizer, self._pieces.append)
            self._held: deque[Any] = deque()
            self._status = status.RUNNING
            self._error: BaseException | None = None

        def write(self, tokens: Any) -> Any:
            try:
                self._held.append(tokens)
                self._decoder.write(tokens)
                self._pass(self._guard.feed(self._take_text()))
            except BaseException as error:  # it must not unwind through the runtime
                self._error = error
                return status.CANCEL  # unlike STOP, this drops the turn from the cache
            return self._status

        def end(self) -> None:
            self._decoder.end()

        def finish(self, reason: str) -> None:
            if self._error:
                raise self._error
            reason = reason if self._status == status.RUNNING else "switch"
            self._pass(self._guard.feed(self._take_text()) + self._guard.finish(reason), last=True)

        def _take_text(self) -> str:
            text = "".join(self._pieces)
            self._pieces.clear()
            return text

        def _pass(self, safe: str, last: bool = False) -> None:
            if isinstance(self._streamer, genai.StreamerBase):
                self._pass_tokens(bool(safe), last)
            else:
                self._held.clear()
                if self._streamer and safe:
                    self._tell(self._streamer, safe)

        def _pass_tokens(self, has_released: bool, last: bool) -> None:
            to_keep = 0 if last else UNJUDGED_TOKENS
            while (has_released or last) and len(self._held) > to_keep:
                self._tell(self._streamer.write, self._held.popleft())
            if last:
                self._streamer.end()

        def _tell(self, write: Callable[[Any], Any], part: Any) -> None:
            """A streamer answers with a status, or with True to stop."""
            if self._status != status.RUNNING:
                return
            answer = write(part)
            if isinstance(answer, status):
                self._status = answer
            elif answer:
                self._status = status.STOP

    return GuardingStreamer
