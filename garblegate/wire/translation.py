"""The one translation, of an Ollama chat for a back end that speaks OpenAI's, and Ollama's way to continue any chat."""

import json
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from typing import Any

from garblegate.errors import Unfaithful, UpstreamUnavailable
from garblegate.wire.base import Format
from garblegate.wire.calls import ToolCall, ToolCalls
from garblegate.wire.deltas import CallDelta, Finish, Frame
from garblegate.wire.documents import Json, joined, object_in, packed, quoted
from garblegate.wire.prompts import prompt_of

SAMPLING = {"temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty"}
# These say how Ollama should load the model or fit the prompt, and have no bearing on an answer from elsewhere.
LOAD_OPTIONS = {"num_ctx", "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap", "num_keep"}
HANDLED = {"model", "messages", "stream", "tools", "format", "options", "think", "logprobs", "top_logprobs"}
HANDLED |= {"keep_alive", "truncate", "shift"}
IMAGE_TYPES = {"iVBORw0KGgo": "png", "/9j/": "jpeg", "UklGR": "webp", "R0lGOD": "gif"}  # magic numbers, in base64


def as_openai_request(request: Json, extensions: Container[str]) -> Json:
    """`extensions` are the fields beyond OpenAI's that the back end heeds. Raises `Unfaithful` rather than drop any."""
    if unknown := [key for key, value in request.items() if key not in HANDLED and value is not None]:
        raise Unfaithful(f"has no translation for {unknown[0]!r}")
    chat = {key: request[key] for key in ("model", "tools", "logprobs", "top_logprobs") if request.get(key)}
    chat["messages"] = packed(_as_openai_messages(request["messages"]))
    wanted = {key: value for key, value in object_in(request.get("options")).items() if key not in LOAD_OPTIONS}
    if (limit := wanted.pop("num_predict", None)) and limit > 0:
        chat["max_tokens"] = limit
    if isinstance(think := request.get("think"), str):
        chat["reasoning_effort"] = think
    elif think is not None:
        wanted["chat_template_kwargs"] = {"enable_thinking": think}
    if (schema := request.get("format")) == "json":
        chat["response_format"] = {"type": "json_object"}
    elif schema:
        chat["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    for key, value in wanted.items():
        if value is not None:
            if key not in SAMPLING and key not in extensions:
                raise Unfaithful(f"would ignore {'think' if key == 'chat_template_kwargs' else key!r}")
            chat[key] = value
    return chat


def _as_openai_messages(messages: Any) -> Iterator[Json]:
    unanswered: list[Json] = []
    for number, message in enumerate(messages):
        turn: Json = {"role": message["role"], "content": message.get("content") or ""}
        if images := message.get("images"):
            turn["content"] = [*map(_as_image_part, images), {"type": "text", "text": turn["content"]}]
        if message.get("thinking"):
            turn["reasoning_content"] = message["thinking"]
        if calls := message.get("tool_calls"):
            turn["tool_calls"] = [_as_openai_call(call, f"call_{number}_{n}") for n, call in enumerate(calls)]
            unanswered = list(turn["tool_calls"])
        if turn["role"] == "tool":
            turn["tool_call_id"] = _take_answered_call(unanswered, message)
        yield turn


def _as_image_part(image: Any) -> Json:
    opening = prompt_of(image)
    kind = next((kind for magic, kind in IMAGE_TYPES.items() if opening.startswith(magic)), None)
    if kind is None:
        raise Unfaithful("cannot be told the type of an image")
    return {"type": "image_url", "image_url": {"url": joined([f"data:image/{kind};base64,", image])}}


def _as_openai_call(call: Json, made_up_id: str) -> Json:
    function = {"name": call["function"]["name"], "arguments": quoted(call["function"].get("arguments") or {})}
    return {"id": call.get("id") or made_up_id, "type": "function", "function": function}


def _take_answered_call(unanswered: list[Json], result: Json) -> str:
    """Ollama's results name their call by id, by its function, or only by their order."""
    call_id, name = result.get("tool_call_id"), result.get("tool_name")
    for call in unanswered:
        if call_id in (None, "", call["id"]) and name in (None, "", call["function"]["name"]):
            unanswered.remove(call)
            return str(call["id"])
    raise Unfaithful("cannot be told which call a tool's result answers")


class AsOllamaReply:
    """Turns each OpenAI frame into Ollama's documents. Tool calls and counts come at the end, as from Ollama."""

    def __init__(self, model: Any) -> None:
        """Without a `model`, the documents name the one that the frames do."""
        self._model = model
        self._calls = ToolCalls()
        self._ending: Json = {"done": True, "done_reason": "stop"}

    def __call__(self, frame: Frame) -> list[Json]:
        if frame.is_final:
            calls = [_as_ollama_call(call) for call in self._calls.all]
            ending = self._document({}, **self._ending)
            return [self._document({"tool_calls": calls}), ending] if calls else [ending]
        data = frame.data or {}
        self._model = self._model or data.get("model")
        self._note_counts(data.get("usage") or {}, data.get("timings") or {})
        for delta in frame.deltas:
            if isinstance(delta, CallDelta):
                self._calls.call_of(delta).extend(delta)
            elif isinstance(delta, Finish) and delta.reason == "length":
                self._ending["done_reason"] = "length"
        texts = {"content": frame.text(), "thinking": frame.text("reasoning")}
        if not any(texts.values()):
            return []
        document = self._document({key: text for key, text in texts.items() if text})
        if logprobs := (data["choices"][0].get("logprobs") or {}).get("content"):
            document["logprobs"] = logprobs
        return [document]

    def _note_counts(self, usage: Json, timings: Json) -> None:
        if usage:
            self._ending |= {"prompt_eval_count": usage["prompt_tokens"], "eval_count": usage["completion_tokens"]}
        if timings:
            prompt, answer = (round(timings[key] * 1e6) for key in ("prompt_ms", "predicted_ms"))
            self._ending |= {"total_duration": prompt + answer, "prompt_eval_duration": prompt, "eval_duration": answer}

    def _document(self, message: Json, **fields: Any) -> Json:
        now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        message = {"role": "assistant", "content": "", **message}
        return {"model": self._model, "created_at": now, "message": message, "done": False, **fields}


class RestOfReply:
    """Turns the frames of a raw generation on Ollama into the rest of a stream that began in another format."""

    def __init__(self, wire: Format, last: Json, wants_usage: bool) -> None:
        self._wire = wire
        self._last = last
        self._wants_usage = wants_usage or not wire.ends_with_done  # only OpenAI's streams give it on request alone

    def __call__(self, frame: Frame) -> list[Json]:
        documents = [self._wire.text_document(self._last, text)] if (text := frame.text()) else []
        if frame.is_final and frame.data:
            usage = frame.data.get("prompt_eval_count", 0), frame.data.get("eval_count", 0)
            reason = frame.data.get("done_reason", "stop")
            documents += self._wire.ending_documents(self._last, reason, usage if self._wants_usage else None)
        return documents


def _as_ollama_call(call: ToolCall) -> Json:
    try:
        arguments = json.loads(call.arguments or "{}")
    except ValueError:
        raise UpstreamUnavailable("made a tool call whose arguments are not JSON") from None
    return {"id": call.id or None, "function": {"name": call.name, "arguments": arguments}}
