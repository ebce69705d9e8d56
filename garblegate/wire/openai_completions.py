"""OpenAI's text Completions."""

from garblegate.detectors.api import Context
from garblegate.wire.base import TokenChoice, token_choices
from garblegate.wire.deltas import Finish, Frame, TextDelta
from garblegate.wire.documents import Json, merge, text_of
from garblegate.wire.openai_choices import ChoicesFormat
from garblegate.wire.prompts import (
    Prefill,
    asks_for_grammar,
    count_prompts,
    prefill_prompt,
    prompt_of,
)


class OpenAICompletions(ChoicesFormat):
    name = "OpenAI completions"
    # Without a root, the route is llama-server's own.
    paths = tuple(f"{root}/completions" for root in ("/v1", "/v3", "/v3/v1", "/api/v0", "/v1/engines/copilot-codex"))

    def context(self, request: Json) -> Context:
        return Context(
            prompt_of(request.get("prompt"), request.get("suffix")),
            answer_due=False,
            token_budget=self.token_budget(request),
            structured=asks_for_grammar(request),
            user_turn=prompt_of(request.get("prompt")),
        )

    def count_choices(self, request: Json) -> int:
        return super().count_choices(request) * count_prompts(request.get("prompt"))

    def prefill(self, request: Json, prefill: Prefill) -> Json | None:
        return prefill_prompt(request, prefill)

    def asking_for_logprobs(self, top: int) -> Json:
        return {"logprobs": top}

    def logprobs_in(self, reply: Json) -> list[TokenChoice]:
        given = reply["choices"][0].get("logprobs") or {}
        places = zip(given.get("tokens") or (), given.get("top_logprobs") or (), strict=False)
        return token_choices(given.get("content")) or [(token, list(top.items())) for token, top in places]

    def choice_with(self, text: str) -> Json:
        return {"text": text}

    def read_part(self, data: Json, frame: Frame) -> None:
        for choice in data.get("choices") or ():
            index = int(choice.get("index") or 0)
            if text := text_of(choice.get("text")):
                frame.add_output(TextDelta("content", text, index))
            if reason := choice.get("finish_reason"):
                frame.deltas.append(Finish(reason, index))

    read_whole = read_part

    def assemble(self, reply: Json, data: Json) -> None:
        for choice, part in self.choices_to_extend(reply, data):
            merge(choice, part, {"text"})
