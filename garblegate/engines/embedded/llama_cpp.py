"""A model run by llama-cpp-python in this process."""

import json
from collections.abc import Callable
from contextlib import closing
from typing import Any

from garblegate.engines.embedded.llama_constraints import Constraints
from garblegate.engines.embedded.request import ChatRequest, cannot_take
from garblegate.engines.llama_cpp import forget, generate, trained_window
from garblegate.wire.documents import Json

SAMPLING = {"temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop"}
PENALTIES = {"presence_penalty", "frequency_penalty", "repeat_penalty"}


class LlamaCppModel:
    def __init__(self, name: str, llama: Any, window: int | None = None) -> None:
        self.name = name
        self.window = min(window or trained_window(llama), llama.n_ctx())
        self._llama = llama

    def generate(self, request: ChatRequest, emit: Callable[[Json], bool]) -> None:
        keywords = request.model_dump(include=SAMPLING | PENALTIES)
        keywords |= {"messages": request.turns, "max_tokens": request.token_limit, "stream": True}
        if not (request.constraint or request.logit_bias):
            self._generate(keywords, request, emit)
            return
        with closing(self._constraints(request)) as constraints:
            self._generate(keywords | {"logits_processor": [constraints]}, request, emit)
        if constraints.stuck:
            forget(self._llama)
            raise RuntimeError("no token could come next: the request allows none, or the logits are not numbers")

    def _generate(self, keywords: Json, request: ChatRequest, emit: Callable[[Json], bool]) -> None:
        create = self._llama.create_chat_completion
        with closing(
            generate(self._llama, self.window, create, keywords, request.wants_usage, request.prefill)
        ) as chunks:
            for chunk in chunks:
                if not emit(chunk):
                    return

    def _constraints(self, request: ChatRequest) -> Constraints:
        from llama_cpp.llama_grammar import json_schema_to_gbnf

        if (token := max(request.logit_bias, default=0)) >= self._llama.n_vocab():
            raise cannot_take("logit_bias", f"the model has no token {token}")
        try:
            # Given a schema that it cannot convert, the library's own `response_format` settles for any JSON.
            grammar = (
                json_schema_to_gbnf(json.dumps(request.schema_wanted)) if request.schema_wanted else request.grammar
            )
            return Constraints(self._llama, request.logit_bias, grammar)
        except Exception as error:  # the converter has no error type of its own
            raise cannot_take(request.constraint or "logit_bias", str(error)) from error
