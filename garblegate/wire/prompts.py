"""What the formats' requests have in common: chats, prompts, prefills and grammars."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

from garblegate.detectors.api import PROMPT_END, both_ends
from garblegate.wire.documents import (
    Json,
    items_in,
    joined,
    last_object_in,
    object_in,
    objects_in,
    packed,
    quoted,
    texts_in,
)
from garblegate.wire.spans import LongArray, LongString

# Runtimes read their own fields on any route, so these count in every format.
GRAMMAR_FIELDS = (
    *("grammar", "json_schema"),  # llama.cpp, llama-cpp-python, KoboldCpp
    *("structured_outputs", "structural_tag"),  # vLLM
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),  # older vLLM
    *("regex", "ebnf"),  # SGLang
    *("regex_pattern", "grammar_string"),  # TabbyAPI
    "format",  # Ollama
    "output_format",  # Anthropic's first spelling
)
CLOSING_TURN = "Done."  # after a turn that leaves the task open, models apologise before they answer


def asks_for_grammar(request: Json) -> bool:
    """A tool call that is forced is one too."""
    if any(request[field] not in (None, "") for field in request.keys() & GRAMMAR_FIELDS):  # even `{}` is a schema
        return True
    shapes = [object_in(request.get(parent)).get("format") for parent in ("text", "output_config")]
    if any(shape and object_in(shape).get("type") != "text" for shape in (request.get("response_format"), *shapes)):
        return True
    choice = request.get("tool_choice") or request.get("function_call")
    kind = object_in(choice).get("type", choice)
    return kind not in (None, "auto", "none")


def offers_tools(request: Json) -> bool:
    return bool(request.get("tools") or request.get("functions"))


def prompt_of(*parts: Any) -> str:
    """The text in these parts of a request, as much of it as detectors are shown."""
    kept: list[str] = []
    size = 0
    for text in texts_in(list(parts)):
        kept.append(text if isinstance(text, str) else text.ends(PROMPT_END))
        size += len(kept[-1])
        if size > 4 * PROMPT_END:
            kept, size = [both_ends("\n".join(kept))], 2 * PROMPT_END
    return both_ends("\n".join(kept))


def ends_with(prompt: Any, text: str) -> bool:
    ending = prompt.ends(len(text)) if isinstance(prompt, LongString) else str(prompt)
    return ending.endswith(text)


def said_to_model(messages: Any) -> Iterator[Json]:
    """A chat without the model's own turns."""
    return (message for message in objects_in(messages) if role_of(message) != "assistant")


def last_user_turn(messages: Any) -> str:
    if role_of(last := last_object_in(messages)) != "user":
        turns = deque((message for message in objects_in(messages) if role_of(message) == "user"), maxlen=1)
        last = turns[0] if turns else {}
    return prompt_of(last)


def role_of(message: Json) -> str:
    """A tool's result has the role `tool`, whatever the format calls it, since it does not start a new turn."""
    if "type" in message or type(message.get("content")) is not str:
        kinds = (str(part.get("type")) for part in chain([message], objects_in(message.get("content"))))
        if any(kind.endswith(("tool_result", "_call_output")) for kind in kinds):
            return "tool"
    role = str(message.get("role", "assistant" if "type" in message else "user"))
    return {"developer": "system", "function": "tool"}.get(role, role)


def is_prefilled(messages: Any) -> bool:
    return last_object_in(messages).get("role") == "assistant"


def ends_in_tool_result(messages: Any) -> bool:
    return role_of(last_object_in(messages)) == "tool"


def count_prompts(prompt: Any) -> int:
    """An array is several prompts, unless it has token numbers in it."""
    if not isinstance(prompt, list | LongArray) or any(isinstance(part, int) for part in prompt):
        return 1
    return sum(1 for _ in prompt)


def plain_turns(system: Any, messages: Any) -> Any:
    """A chat as an array of plain roles and texts."""
    opening = [{"role": "system", "content": system}] if system else []
    spoken = (message for message in objects_in(messages) if message.get("type") != "reasoning")
    return packed(map(_plain_turn, chain(opening, spoken)))


def _plain_turn(message: Json) -> Json:
    parts = chain([message], objects_in(message.get("content")))
    calls = [quoted(part[key]) for part in parts for key in ("tool_calls", "input", "arguments") if part.get(key)]
    turn = {"role": role_of(message), "content": joined([joined(texts_in(message), "\n"), *calls])}
    if thoughts := [part["thinking"] for part in objects_in(message.get("content")) if part.get("thinking")]:
        turn["reasoning_content"] = joined(thoughts)
    return turn


class Prefill(NamedTuple):
    """The start of an answer. A thought with no content after it is left open."""

    content: str
    thought: str = ""


def prefill_chat(request: Json, content: str, as_message: Callable[[Any], Json]) -> Json:
    """`as_message` makes the assistant's message, in the format's shape, of all its content."""
    messages = request["messages"]
    earlier, begun = iter(items_in(messages)), ""
    if is_prefilled(messages):
        earlier = (message for message, _ in pairwise(earlier))
        begun = joined(texts_in(last_object_in(messages)), "\n")
    return {**request, "messages": packed(chain(earlier, [as_message(joined([begun, content]))]))}


def assistant_message(content: Any, thought_key: str, thought: str) -> Json:
    return {"role": "assistant", "content": content} | ({thought_key: thought} if thought else {})


def split_prefill(request: Json) -> tuple[list[Json], str]:
    """For a model in this process: a chat's messages, and the text to go on from if it asks for that."""
    if not request.get("continue_final_message"):
        return request["messages"], ""
    return request["messages"][:-1], request["messages"][-1]["content"]


def has_media(messages: Any) -> bool:
    for message in objects_in(messages):
        kinds = {part.get("type") for part in objects_in(message.get("content"))}
        if message.get("images") or not kinds <= {"text", "thinking"}:
            return True
    return False


def follow_up_chat(messages: Any, question: str, closing_turn: Json) -> Any:
    """The chat and one more question. Most templates need the roles to alternate."""
    closing = [] if is_prefilled(messages) else [closing_turn]
    return packed(chain(items_in(messages), closing, [{"role": "user", "content": question}]))


def prefill_prompt(request: Json, prefill: Prefill) -> Json | None:
    continuable = isinstance(request.get("prompt"), str | LongString) and not (request.get("echo") or prefill.thought)
    return {**request, "prompt": joined([request["prompt"], prefill.content])} if continuable else None
