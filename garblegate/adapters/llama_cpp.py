"""A model run by llama-cpp-python in this process."""

import json
from collections.abc import Callable
from contextlib import closing
from typing import Any

from garblegate.adapters.embedded import ChatRequest, Generation, cannot_take
from garblegate.inprocess.llama_model import Meter, forget, trained_window
from garblegate.inprocess.llama_steering import Steering

SAMPLING = {"temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop"}
PENALTIES = {"presence_penalty", "frequency_penalty", "repeat_penalty"}


class LlamaCppModel:
    def __init__(self, name: str, llama: Any, window: int | None = None) -> None:
        self.name = name
        self.window = min(window or trained_window(llama), llama.n_ctx())
        self._llama = llama

    def generate(self, request: ChatRequest, emit: Callable[[str], bool]) -> Generation:
        options = request.model_dump(include=SAMPLING | PENALTIES) | {"max_tokens": request.token_limit, "stream": True}
        if not (request.constraint or request.logit_bias):
            return self._generate(request, options, emit)
        with closing(self._steering(request)) as steering:
            made = self._generate(request, options | {"logits_processor": [steering]}, emit)
        if steering.stuck:
            forget(self._llama)
            raise RuntimeError("no token could come next: the request allows none, or the logits are not numbers")
        return made

    def _generate(self, request: ChatRequest, options: dict[str, Any], emit: Callable[[str], bool]) -> Generation:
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

    def _steering(self, request: ChatRequest) -> Steering:
        from llama_cpp.llama_grammar import json_schema_to_gbnf

        if (token := max(request.logit_bias, default=0)) >= self._llama.n_vocab():
            raise cannot_take("logit_bias", f"the model has no token {token}")
        try:
            # Given a schema that it cannot convert, the library's own `response_format` settles for any JSON.
            grammar = (
                json_schema_to_gbnf(json.dumps(request.schema_wanted)) if request.schema_wanted else request.grammar
            )
            return Steering(self._llama, request.logit_bias, grammar)
        except Exception as error:  # the converter has no error type of its own
            raise cannot_take(request.constraint or "logit_bias", str(error)) from error
