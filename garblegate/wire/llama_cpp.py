"""llama-server's own completion and infill."""

from garblegate.detectors.api import Context
from garblegate.wire.base import Format
from garblegate.wire.deltas import Finish, Frame, TextDelta
from garblegate.wire.documents import Json, merge, object_in, text_of
from garblegate.wire.prompts import (
    Prefill,
    asks_for_grammar,
    count_prompts,
    prefill_prompt,
    prompt_of,
)

# The whole reply has these in another shape than the stream.
WHOLE_ONLY = ("n_probs", "return_tokens", "response_fields")


class LlamaCompletion(Format):
    name = "llama.cpp completion"
    paths: tuple[str, ...] = ("/completion", "/completions")
    final_per_choice = True
    limit_keys = ("n_predict", "max_tokens", "max_completion_tokens")
    usage_keys = ("tokens_evaluated", "tokens_predicted")

    def context(self, request: Json) -> Context:
        parts = [request.get(key) for key in ("input_extra", "input_prefix", "prompt", "input_suffix")]
        parts.append(object_in(request.get("prompt")).get("prompt_string"))
        return Context(
            prompt_of(*parts),
            answer_due=False,
            token_budget=self.token_budget(request),
            structured=asks_for_grammar(request),
            user_turn=prompt_of(*parts),
        )

    def count_choices(self, request: Json) -> int:
        each = super().count_choices({"n": request.get("n_cmpl", request.get("n"))})
        return each * count_prompts(request.get("prompt"))

    def can_assemble(self, request: Json) -> bool:
        return self.count_choices(request) == 1 and not any(map(request.get, WHOLE_ONLY))

    def prefill(self, request: Json, prefill: Prefill) -> Json | None:
        return prefill_prompt(request, prefill)

    def text_document(self, last: Json, text: str) -> Json:
        return {**last, "content": text, "tokens": []}

    def usage_in(self, data: Json) -> Json:
        return data if data.get("stop") else {}

    def read_part(self, data: Json, frame: Frame) -> None:
        if "choices" in data:
            raise ValueError("OpenAI's format, on a route of the same name")
        index = int(data.get("index") or 0)
        if text := text_of(data.get("content")):
            frame.add_output(TextDelta("content", text, index))
        if data.get("stop", True):  # `response_fields` can take it out of the last event, and of no other
            frame.deltas.append(Finish("length" if data.get("stop_type") == "limit" else "stop", index))
            frame.is_final = True
        frame.is_progress = "prompt_progress" in data

    def read_whole(self, data: Json, frame: Frame) -> None:
        for index, result in enumerate(data.get("results", [data])):
            self.read_part({**result, "index": index}, frame)

    def assemble(self, reply: Json, data: Json) -> None:
        merge(reply, data if data["stop"] else {"content": data["content"]}, {"content"})

    def finish_assembly(self, reply: Json) -> Json:
        merge(reply, {"generation_settings": {"stream": False}})
        return reply


class LlamaInfill(LlamaCompletion):
    name = "llama.cpp infill"
    paths = ("/infill",)
