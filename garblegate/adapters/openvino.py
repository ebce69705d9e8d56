"""A model run by openvino-genai in this process."""

import json
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from garblegate.adapters.embedded import ChatRequest, Generation
from garblegate.errors import ContextLengthExceeded, InvalidRequest, SetupError
from garblegate.models.openvino import import_genai, trained_window


class OpenVinoModel:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._genai = import_genai()
        self.window = trained_window(folder)
        try:
            self._pipeline = self._genai.LLMPipeline(str(folder), "CPU")
        except RuntimeError as error:
            raise SetupError(f"OpenVINO cannot load {name}: {str(error).strip().splitlines()[-1]}") from error
        self._tokenizer = self._pipeline.get_tokenizer()

    def prepare(self, request: ChatRequest) -> Callable[[Callable[[str], bool]], Generation]:
        try:
            messages = [{"role": message.role, "content": message.text} for message in request.messages]
            prompt = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        except (RuntimeError, TypeError) as error:
            raise InvalidRequest("invalid_request", f"The chat template of {self.name} refuses this chat.") from error
        tokens = self._tokenizer.encode(prompt, add_special_tokens=False)
        count = tokens.input_ids.shape[1]
        # The tokenizer silently stops at the window, so a count that reaches it may stand for any larger one.
        if count >= self.window:
            raise ContextLengthExceeded(None, self.window)
        config = self._configure(request, room=self.window - count)

        def generate(emit: Callable[[str], bool]) -> Generation:
            status = self._genai.StreamingStatus
            result = self._pipeline.generate(
                [prompt], config, lambda text: status.RUNNING if emit(text) else status.CANCEL
            )
            made = result.perf_metrics.get_num_generated_tokens()
            out_of_room = result.finish_reasons[0] == self._genai.GenerationFinishReason.LENGTH
            return Generation("length" if out_of_room else "stop", count, made)

        return generate

    def _configure(self, request: ChatRequest, room: int) -> Any:
        config = self._pipeline.get_generation_config()
        config.apply_chat_template = False
        config.max_new_tokens = min(room, request.max_completion_tokens or request.max_tokens or room)
        config.do_sample = request.temperature > 0
        if config.do_sample:
            config.temperature, config.top_p = request.temperature, request.top_p
            config.top_k, config.min_p = request.top_k, request.min_p
            config.rng_seed = secrets.randbits(32) if request.seed is None else request.seed % 2**32
        config.presence_penalty, config.frequency_penalty = request.presence_penalty, request.frequency_penalty
        config.stop_strings = {request.stop} if isinstance(request.stop, str) else set(request.stop)
        if schema := request.json_schema:
            config.structured_output_config = self._genai.StructuredOutputConfig(json_schema=json.dumps(schema))
        return config
