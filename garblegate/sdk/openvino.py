"""openvino-genai's `LLMPipeline`, guarded."""

from pathlib import Path
from typing import Any, NamedTuple, Unpack

from garblegate.engines.call_queue import CallQueue
from garblegate.engines.models.openvino import import_genai, trained_window
from garblegate.engines.openvino import check_pipeline, copy_config, count_within, finish_of
from garblegate.errors import ContextLengthExceeded, InvalidRequest, SetupError
from garblegate.sdk.guard import Guard
from garblegate.sdk.iterators import recorded
from garblegate.sdk.local_model import LocalModel
from garblegate.sdk.openvino_call import PipelineCall
from garblegate.sdk.options import Options
from garblegate.wire.documents import Json
from garblegate.wire.prompts import last_user_turn

NOT_SET = 2**64 - 1  # SIZE_MAX, the library's word for no limit


class Prompt(NamedTuple):
    asked: Json
    """As `messages`, or as a raw `prompt`."""
    rendered: str
    tokens: int


class GuardedPipeline:
    """Has the methods of `LLMPipeline`. `generate` is guarded, and returns what it would have."""

    def __init__(
        self,
        pipeline: Any,
        *,
        model: str | Path | None = None,
        window: int | None = None,
        check: bool = True,
        **options: Unpack[Options],
    ) -> None:
        """A pipeline does not know its trained window, so give that, or the `model` file or folder that it loaded."""
        if not window and model is None:
            raise SetupError("An LLMPipeline does not know its window. Pass model=PATH, or window=TOKENS.")
        self.pipeline = pipeline
        self._window = window or trained_window(Path(model or ""))
        self._genai, self._tokenizer = import_genai(), pipeline.get_tokenizer()
        self._model, self._on_outcome = LocalModel(options), options.get("on_outcome")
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
            config = copy_config(generation_config or self.pipeline.get_generation_config())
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
        prompts = self._prompts_in(inputs, config)
        longest = max(prompt.tokens for prompt in prompts)
        config.max_new_tokens = min(_tokens_asked_for(config, longest), self._window - longest)
        if len(prompts) > 1 or config.num_return_sequences > 1 or config.is_beam_search():
            return self._generate_batch(inputs, config, streamer, prompts)
        call = PipelineCall(self.pipeline, self._tokenizer, inputs, config, prompts[0].asked, prompts[0].rendered)
        return call.run(self._model, streamer)

    def _generate_batch(self, inputs: Any, config: Any, streamer: Any, prompts: list[Prompt]) -> Any:
        """The library cannot stream these, so each text is judged whole."""
        with recorded(self._guard(prompts[0]), self._on_outcome) as usage:
            result = self.pipeline.generate(inputs, config, streamer)
            texts = getattr(result, "texts", None) or self._tokenizer.decode(result.tokens)
            for index, text in enumerate(texts):
                guard = self._guard(prompts[index // config.num_return_sequences])
                guard.feed(text)
                guard.finish(finish_of(result, index))
            usage.prompt_tokens = sum(prompt.tokens for prompt in prompts)
            usage.completion_tokens = result.perf_metrics.get_num_generated_tokens()
        return result

    def _guard(self, prompt: Prompt) -> Guard:
        turn = prompt.asked.get("prompt") or last_user_turn(prompt.asked.get("messages"))
        return Guard(turn, detectors=self._model.router.policy.plugins)

    def _prompts_in(self, inputs: Any, config: Any) -> list[Prompt]:
        """Raises `ContextLengthExceeded` unless each fits."""
        if isinstance(inputs, self._genai.ChatHistory):
            return [self._chat_prompt(inputs, inputs.get_messages())]
        if isinstance(inputs, list) and config.apply_chat_template and self._tokenizer.chat_template:
            chats = [[{"role": "user", "content": text}] for text in inputs]
            return [self._chat_prompt(chat, chat) for chat in chats]
        if isinstance(inputs, list):
            return [
                Prompt({"prompt": text}, text, count_within(self._window, self._tokenizer, text)) for text in inputs
            ]
        tokens = getattr(inputs, "input_ids", inputs)
        if tokens.shape[1] >= self._window:
            raise ContextLengthExceeded(tokens.shape[1], self._window)
        return [Prompt({"prompt": text}, text, tokens.shape[1]) for text in self._tokenizer.decode(tokens)]

    def _chat_prompt(self, chat: Any, messages: list[Json]) -> Prompt:
        rendered = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        return Prompt({"messages": messages}, rendered, count_within(self._window, self._tokenizer, rendered))


def _tokens_asked_for(config: Any, prompt_tokens: int) -> int:
    """As in the library, `max_length` counts only where `max_new_tokens` is not set."""
    if config.max_new_tokens != NOT_SET:
        return int(config.max_new_tokens)
    if config.max_length <= prompt_tokens:
        problem = f"max_length is {config.max_length}, and the prompt alone has {prompt_tokens} tokens."
        raise InvalidRequest("invalid_request", problem)
    return int(config.max_length - prompt_tokens)
