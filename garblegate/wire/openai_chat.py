"""OpenAI's Chat Completions."""

from garblegate.detectors.api import Context
from garblegate.wire.base import Format, Frame, Request, Splice, token_budget
from garblegate.wire.documents import Json, merge, objects_in, text_of

JOINED = {"content", "reasoning_content", "reasoning", "refusal", "arguments"}


class OpenAIChat(Format):
    paths = ("/v1/chat/completions",)

    def context(self, request: Json) -> Context:
        messages = objects_in(request.get("messages"))
        prefilled = bool(messages) and messages[-1].get("role") == "assistant"
        return Context(
            prompt=text_of([message for message in messages if message.get("role") != "assistant"]),
            answer_due=not (prefilled or request.get("stop")),
            token_budget=token_budget(request.get("max_completion_tokens"), request.get("max_tokens")),
            structured=request.get("response_format") not in (None, {"type": "text"}) or "grammar" in request,
        )

    def can_assemble(self, request: Json) -> bool:
        return not (request.get("logprobs") and request.get("tools"))  # llama-server refuses to stream these

    def as_stream(self, request: Json) -> Json:
        return {**request, "stream": True, "stream_options": {"include_usage": True}}

    def read_part(self, data: Json, frame: Frame) -> None:
        for choice in data.get("choices") or ():
            _read_choice(choice, choice.get("delta") or {}, frame)
        frame.progress = "prompt_progress" in data

    def read_whole(self, data: Json, frame: Frame) -> None:
        for choice in data["choices"]:
            _read_choice({**choice, "finish_reason": choice.get("finish_reason") or "stop"}, choice["message"], frame)

    def assemble(self, reply: Json, data: Json) -> None:
        choices = reply.setdefault("choices", {})
        reply.update((key, value) for key, value in data.items() if key != "choices" and value is not None)
        for part in data.get("choices") or ():
            delta = part.pop("delta", None) or {}
            choice = choices.setdefault(part.get("index", 0), {"message": {"role": "assistant", "content": None}})
            for position, call in enumerate(delta.pop("tool_calls", None) or ()):
                calls = choice["message"].setdefault("tool_calls", {})
                merge(calls.setdefault(call.pop("index", position), {}), call, JOINED)
            merge(choice, {**part, "message": delta}, JOINED)

    def finish_assembly(self, reply: Json, request: Request) -> Json:
        choices = [choice for _, choice in sorted(reply["choices"].items())]
        for message in (choice["message"] for choice in choices):
            if "tool_calls" in message:
                message["tool_calls"] = list(message["tool_calls"].values())
        return {**reply, "object": "chat.completion", "choices": choices}

    def splice(self, first: Json, last: Json) -> Splice:
        def follow(data: Json) -> list[Json]:
            for choice in data.get("choices") or ():
                (choice.get("delta") or {}).pop("role", None)  # the SDK's stream helper would join the two
            return [{**data, "id": first.get("id")}]

        return follow


def _read_choice(choice: Json, message: Json, frame: Frame) -> None:
    index = choice.get("index") or 0
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        frame.texts.append((("reasoning", index, 0), text_of(reasoning)))
    if content := message.get("content") or message.get("refusal"):
        frame.texts.append((("content", index, 0), content if type(content) is str else text_of(content)))
    for position, call in enumerate(message.get("tool_calls") or ()):
        arguments = (call.get("function") or {}).get("arguments")
        frame.texts.append((("tool", index, call.get("index", position)), text_of(arguments)))
    if reason := choice.get("finish_reason"):
        frame.finishes = [*frame.finishes, (index, reason)]
