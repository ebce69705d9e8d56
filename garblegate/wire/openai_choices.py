"""What OpenAI's chat and text completions share: a list of choices, and `[DONE]` at the end."""

from abc import abstractmethod
from collections.abc import Iterator

from garblegate.wire.base import Format, Splice
from garblegate.wire.documents import Json

DONE = b"data: [DONE]\n\n"

# With any of these, some runtime refuses to stream, or streams less than it would send whole. llama-server leaves out
# the probability of a token that prints nothing, and reports usage for each choice in place of the whole.
WHOLE_ONLY = ("logprobs", "prompt_logprobs", "n_probs", "echo", "best_of", "use_beam_search", "audio", "verbose")


def openai_paths(route: str, *more_roots: str) -> list[str]:
    """`/v3` is OpenVINO Model Server's root."""
    return [f"{root}/{route}" for root in ("/v1", "", "/v3", "/v3/v1", *more_roots)]


def usage_of(prompt_tokens: int, completion_tokens: int) -> Json:
    total = prompt_tokens + completion_tokens
    return {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, "total_tokens": total}


class ChoicesFormat(Format):
    ends_with_done = True

    def can_assemble(self, request: Json) -> bool:
        values = [request.get(key) for key in WHOLE_ONLY]
        wants_whole = any(value is not None and value is not False for value in values)  # `logprobs: 0` asks for some
        return super().can_assemble(request) and self.count_choices(request) == 1 and not wants_whole

    def as_stream(self, request: Json) -> Json:
        return {**request, "stream": True, "stream_options": {"include_usage": True}}

    def choices_to_extend(self, reply: Json, data: Json) -> Iterator[tuple[Json, Json]]:
        """Takes in what `data` says of the whole reply. Yields each choice so far, with its new part."""
        choices = reply.setdefault("choices", {})
        reply.update((key, value) for key, value in data.items() if key != "choices" and value is not None)
        for part in data.get("choices") or ():
            yield choices.setdefault(part.get("index") or 0, {}), part

    def finish_assembly(self, reply: Json) -> Json:
        return {**reply, "choices": [choice for _, choice in sorted(reply["choices"].items())]}

    @abstractmethod
    def choice_with(self, text: str) -> Json: ...

    def text_document(self, last: Json, text: str) -> Json:
        return {**last, "choices": [{"index": 0, **self.choice_with(text), "finish_reason": None}]}

    def ending_documents(self, last: Json, reason: str, usage: tuple[int, int] | None) -> list[Json]:
        finish = {**last, "choices": [{"index": 0, **self.choice_with(""), "finish_reason": reason}]}
        return [finish, {**last, "choices": [], "usage": usage_of(*usage)}] if usage else [finish]

    def sign_of_life(self, first: Json, last: Json) -> Json:
        return self.text_document({key: first[key] for key in ("id", "object", "created", "model") if key in first}, "")

    def splice(self, first: Json, last: Json, continued: str) -> Splice:
        def follow(data: Json) -> list[Json]:
            for choice in data.get("choices") or ():
                (choice.get("delta") or {}).pop("role", None)  # the SDK's stream helper would join the two
            return [{**data, "id": first.get("id")}]

        return follow
