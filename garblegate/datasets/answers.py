"""What the model said in one row, and what it was asked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from garblegate.detectors.api import ChannelKind
from garblegate.errors import UpstreamUnavailable
from garblegate.wire import CHAT, COMPLETIONS, RESPONSES
from garblegate.wire.deltas import CallDelta, Delta, Finish, TextDelta
from garblegate.wire.documents import Json, dump, object_in, objects_in
from garblegate.wire.escapes import Unescaper
from garblegate.wire.prompts import last_user_turn, prompt_of, role_of, said_to_model


class NoAnswer(Exception):
    """The row has none where it was looked for."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    prompt: str = ""
    system: str = ""
    channel: ChannelKind = "content"
    finish: str = "stop"


@dataclass(frozen=True, slots=True)
class Fields:
    answer: str | None
    prompt: str | None
    finish: str
    """For a row that does not say how its answer ended."""


def has_known_shape(row: Any) -> bool:
    row = object_in(row)
    return isinstance(row.get("messages"), list) or {"custom_id", "response"} <= row.keys()


def answers_in(row: Any, fields: Fields) -> list[Answer]:
    prompt = prompt_of(_value_at(row, fields.prompt)) if fields.prompt else ""
    finish = "length" if object_in(row).get("finish_reason") == "length" else fields.finish
    if fields.answer:
        found = _value_at(row, fields.answer)
    elif has_known_shape(row):
        found = row.get("messages") or _body_of_batch_row(row)
    else:
        raise NoAnswer(f"Name the field of the answers with --field. The row has {_names_in(row)}.")
    if isinstance(found, list) and any("role" in message for message in objects_in(found)):
        return list(_of_chat(list(objects_in(found)), finish))
    if isinstance(found, dict) and found.keys() & {"choices", "output"}:
        return _of_reply(found, prompt)
    text = found if isinstance(found, str) else "" if found is None else dump(found).decode()
    return [Answer(text.replace("\r\n", "\n"), prompt, finish=finish)]


def _value_at(row: Any, path: str) -> Any:
    """A name, or names and numbers with dots between them."""
    value = row
    is_one_name = path.casefold() in map(str.casefold, object_in(row))
    for step in [path] if is_one_name else path.split("."):
        names = [name for name in object_in(value) if name.casefold() == step.casefold()]
        if names:
            value = value[step if step in names else names[0]]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            raise NoAnswer(f"The row has no {path!r}. It has {_names_in(row)}.")
    return value


def _names_in(row: Any) -> str:
    return ", ".join(map(repr, object_in(row)))[:300] or "no fields"


def _body_of_batch_row(row: Json) -> Json:
    response = object_in(row.get("response"))
    if row.get("error") or response.get("status_code", 200) != 200 or not response:
        raise NoAnswer("Its request failed, or it has no messages.")
    return object_in(response.get("body")) or response


def _of_reply(reply: Json, prompt: str) -> list[Answer]:
    is_chat = any("message" in choice for choice in objects_in(reply.get("choices")))
    wire = CHAT if is_chat else COMPLETIONS if "choices" in reply else RESPONSES
    try:
        return _of_deltas(wire.decode(dump(reply), whole=True).deltas, prompt, "")
    except UpstreamUnavailable:
        raise NoAnswer("Its reply is in none of OpenAI's formats.") from None


def _of_chat(messages: list[Json], finish: str) -> Iterator[Answer]:
    """Each of the assistant's turns, under what came before it."""
    places = [place for place, message in enumerate(messages) if role_of(message) == "assistant"]
    if not places:
        raise NoAnswer("None of its messages is the assistant's.")
    for place in places:
        reply = {"choices": [{"message": messages[place], "finish_reason": finish if place == places[-1] else "stop"}]}
        before = messages[:place]
        try:
            deltas = CHAT.decode(dump(reply), whole=True).deltas
        except UpstreamUnavailable:
            raise NoAnswer(f"Its message {place + 1} is not in the shape of OpenAI's.") from None
        yield from _of_deltas(deltas, last_user_turn(before), prompt_of(said_to_model(before)))


def _of_deltas(deltas: list[Delta], prompt: str, system: str) -> list[Answer]:
    """The finish reason belongs to the last text before it."""
    answers: list[Answer] = []
    texts: list[tuple[ChannelKind, str]] = []
    for delta in deltas:
        if isinstance(delta, TextDelta):
            texts.append((delta.kind, delta.text))
        elif isinstance(delta, CallDelta):
            texts.append(("tool", Unescaper().feed(delta.arguments)))
        elif isinstance(delta, Finish):
            if all(channel == "reasoning" for channel, _ in texts):
                answers += [Answer(text, prompt, system, channel, delta.reason) for channel, text in texts]
                texts = [("content", "")]
            *earlier, (last_channel, last) = texts
            answers += [Answer(text, prompt, system, channel) for channel, text in earlier]
            answers.append(Answer(last, prompt, system, last_channel, delta.reason))
            texts = []
    return answers
