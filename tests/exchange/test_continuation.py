import json

import anthropic
import pytest

from garblegate.adapters.runtime import Runtime
from garblegate.steps import Failure
from tests.support import chat
from tests.support.formats import ASKING, DIALECTS, completions, messages
from tests.support.scripted import play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import OTHER_PROSE, PROSE

CHAT = "/v1/chat/completions"
DROPPED = Failure("dropped the connection")


def continued(rest, first=None, **options):
    first = first or [*chat.stream(PROSE)[:20], DROPPED]
    return play(chat.request(stream=True, max_tokens=100), first, rest, backends=["openai", "vllm"], **options)


def test_a_broken_stream_is_continued_from_what_was_really_sent():
    played = continued(chat.stream(PROSE[64:], id="b"))
    asked = json.loads(played.sent[1].body)
    assert asked["messages"] == [*ASKING, {"role": "assistant", "content": PROSE[:64]}]
    assert (asked["max_tokens"], asked["continue_final_message"]) == (100 - 16, True)
    assert chat.shown(played.body) == PROSE and played.body.endswith(chat.DONE)
    assert {document["id"] for document in chat.documents(played.body)} == {"a"}


def test_usage_after_a_continuation_is_the_prompt_once_and_what_was_delivered():
    rest = [frame.replace(b'"prompt_tokens": 5', b'"prompt_tokens": 21') for frame in chat.stream(PROSE[64:])]
    played = continued(rest)
    assert chat.documents(played.body)[-1]["usage"] == {"prompt_tokens": 5, "completion_tokens": 23, "total_tokens": 28}
    outcome = played.outcome
    assert (outcome.result, outcome.prompt_tokens, outcome.completion_tokens, outcome.wasted_tokens) == (
        "rescued",
        5,
        23,
        3,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"rest": chat.stream(PROSE)},
        {"rest": chat.stream("")},
        {"rest": chat.stream(PROSE[64:]), "continuation": False},
        {"rest": chat.stream(OTHER_PROSE), "first": chat.stream(PROSE[:63] + "@" * 300)},
    ],
    ids=["it starts over", "it adds nothing", "turned off", "garbage got out"],
)
def test_what_cannot_be_continued_ends_in_an_error(options):
    played = continued(**options)
    assert played.broken and "error" in chat.documents(played.body)[-1]


def test_a_cut_whose_garbage_was_all_held_is_continued():
    played = continued(chat.stream(PROSE[64:]), first=chat.stream(PROSE[:64] + "@" * 300))
    assert chat.shown(played.body) == PROSE


def test_a_back_end_that_may_not_take_a_prefill_is_not_trusted_with_one():
    played = play(chat.request(stream=True), [*chat.stream(PROSE)[:20], DROPPED], chat.stream(PROSE))
    assert played.broken and played.outcome.attempts[1].outcome == "skipped"


def test_a_completion_is_continued_by_any_back_end():
    played = DIALECTS["completions"].play(
        [*completions(PROSE)[:20], DROPPED], completions(PROSE[64:]), backends=["openai"] * 2
    )
    assert json.loads(played.sent[1].body)["prompt"] == "The sky" + PROSE[:64]
    assert "".join(document["choices"][0]["text"] for document in chat.documents(played.body)) == PROSE


async def test_a_continued_message_is_one_block(monkeypatch):
    monkeypatch.setattr(
        Runtime, "confirm_prefill", lambda self, client, wire, document, prefill: (yield from ()) or document
    )
    async with (
        mock(Streaming(messages(PROSE)[:21])) as first,
        mock(Streaming(messages(PROSE[64:]))) as second,
        proxy(first, second) as url,
    ):
        async with (
            anthropic.AsyncAnthropic(base_url=url, api_key="none") as client,
            client.messages.stream(**chat.request(max_tokens=99)) as stream,
        ):
            message = await stream.get_final_message()
    assert ([block.text for block in message.content], message.usage.output_tokens) == ([PROSE], 16 + 7)
