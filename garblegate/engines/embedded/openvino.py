"""A model run by openvino-genai in this process."""

import json
import re
import secrets
from collections.abc import Callable
from typing import Any

from garblegate.engines.embedded.request import ChatRequest, cannot_take
from garblegate.engines.models.openvino import import_genai
from garblegate.engines.openvino import count_within, finish_of
from garblegate.errors import InvalidRequest
from garblegate.wire.documents import Json
from garblegate.wire.openai_choices import usage_of

NEEDS_LLAMA_CPP = "only the llama-cpp engine has it"
GRAMMAR_ERROR = re.compile(r"xgrammar\S*:\d+: (.+)")  # only the source file in its text tells such an error apart


class OpenVinoModel:
    def __init__(self, name: str, pipeline: Any, window: int) -> None:
        self.name = name
        self.window = window
        self._genai = import_genai()
        self._pipeline = pipeline
        self._tokenizer = pipeline.get_tokenizer()

    def generate(self, request: ChatRequest, emit: Callable[[Json], bool]) -> None:
        if any(request.logit_bias.values()):
            raise cannot_take("logit_bias", NEEDS_LLAMA_CPP)
        if request.typical_p < 1:
            raise cannot_take("typical_p", NEEDS_LLAMA_CPP)
        try:
            prompt = self._tokenizer.apply_chat_template(request.turns, add_generation_prompt=True) + request.prefill
        except (RuntimeError, TypeError) as error:
            raise InvalidRequest("invalid_request", f"The chat template of {self.name} refuses this chat.") from error
        count, status = count_within(self.window, self._tokenizer, prompt), self._genai.StreamingStatus
        config = self._configure(request, room=self.window - count)
        began = False

        def say(delta: Json, finish: str | None = None) -> bool:
            nonlocal began
            role, began = {} if began else {"role": "assistant"}, True
            return emit({"choices": [{"index": 0, "delta": role | delta, "finish_reason": finish}]})

        def take(text: str) -> Any:
            return status.RUNNING if say({"content": text}) else status.CANCEL

        try:
            result = self._pipeline.generate([prompt], config, take)
        except RuntimeError as error:
            if request.constraint and not began and (complaint := GRAMMAR_ERROR.search(str(error))):
                raise cannot_take(request.constraint, complaint[1]) from error
            raise
        say({}, finish_of(result))
        if request.wants_usage:
            emit({"choices": [], "usage": usage_of(count, result.perf_metrics.get_num_generated_tokens())})

    def _configure(self, request: ChatRequest, room: int) -> Any:
        config = self._pipeline.get_generation_config()
        config.apply_chat_template = False
        config.max_new_tokens = min(room, request.token_limit or room)
        config.do_sample = request.temperature > 0
        if config.do_sample:
            config.temperature, config.top_p = request.temperature, request.top_p
            config.top_k, config.min_p = request.top_k, request.min_p
            config.rng_seed = secrets.randbits(32) if request.seed is None else request.seed % 2**32
        config.presence_penalty, config.frequency_penalty = request.presence_penalty, request.frequency_penalty
        config.repetition_penalty = request.repeat_penalty
        config.stop_strings = {request.stop} if isinstance(request.stop, str) else set(request.stop)
        if request.constraint:
            schema = request.schema_wanted
            form = {"json_schema": json.dumps(schema)} if schema else {"grammar": request.grammar}
            config.structured_output_config = self._genai.StructuredOutputConfig(**form)
        return config
