"""A model run by llama-cpp-python in this process."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from garblegate.adapters.embedded import ChatRequest, Generation
from garblegate.inprocess.llama_model import Meter, forget, trained_window

SAMPLING = {"temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "seed", "stop"}


class LlamaCppModel:
    def __init__(self, name: str, llama: Any, window: int | None = None) -> None:
        self.name = name
        self.window = min(window or trained_window(llama), llama.n_ctx())
        self._llama = llama

    def generate(self, request: ChatRequest, emit: Callable[[str], bool]) -> Generation:
        options = request.model_dump(include=SAMPLING) | {"max_tokens": request.token_limit, "stream": True}
        if request.json_schema:
            options["response_format"] = {"type": "json_object", "schema": request.json_schema}
        finish = None
        with (
            Meter(self._llama, self.window) as meter,
            closing(self._llama.create_chat_completion(request.turns, **options)) as chunks,
        ):
            for chunk in chunks:
                finish = chunk["choices"][0]["finish_reason"]
                if not emit(chunk["choices"][0]["delta"].get("content") or ""):
                    forget(self._llama)
                    break
        return Generation(finish or "stop", meter.prompt_tokens, meter.completion_tokens)
