import json

import pytest

from garblegate.steps import Head
from tests.support import chat
from tests.support.formats import DIALECTS, ollama_generate
from tests.support.scripted import WHOLE, play
from tests.support.texts import FLOOD, OTHER_PROSE, PROSE

STUCK = " The light is scattered again by the molecules of the air, and so it comes to your eyes from all over the sky."
LOOP = PROSE + STUCK * 8
REST = " " + OTHER_PROSE
GREEDY = {"temperature": 0}


def sound(dialect=DIALECTS["chat"]):
    """A back end that knows the answer to our question, and whose template leaves the last turn open."""
    knowing = dialect.play(dialect.stream("Paris, on Thursday."), stream=False).body

    def answer(send):
        asked = json.loads(send.body or "{}")
        if send.path == "/apply-template":
            last = asked["messages"][-1]
            thought = f"<think>{last['reasoning_content']}" if "reasoning_content" in last else ""
            closing = "</think>" if thought and last["content"] else ""
            return [WHOLE, json.dumps({"prompt": thought + closing + last["content"]}).encode()]
        if asked.get("_debug_render_only"):
            return [WHOLE, b'{"_debug_info": {"rendered_template": "Why?<|im_end|><|im_start|>assistant"}}']
        return [WHOLE, knowing] if send.path == dialect.path else [Head(404, [])]

    return answer


def healed(request, *replies, runtime="llama-server", **policy):
    return play(request, *replies, backends=[runtime], answers=sound(), **policy)


def sent(played, number=-1):
    return json.loads(played.sent[number].body)


def test_a_streamed_loop_goes_on_as_one_answer():
    played = healed(chat.request(stream=True, max_tokens=500, **GREEDY), chat.stream(LOOP), chat.stream(REST, id="b"))
    asked, text = sent(played), chat.shown(played.body)
    assert asked["messages"][:-1] == chat.request()["messages"] and text == asked["messages"][-1]["content"] + REST
    assert len(text) - len(PROSE + STUCK + REST) <= 100 and asked["max_tokens"] < 500 - len(PROSE) // 4
    assert (asked["temperature"], asked["dry_multiplier"]) == (0.6, 0.8)
    assert {document["id"] for document in chat.documents(played.body)} == {"a"}
    (healing,) = played.outcome.as_json()["healings"]
    assert (played.outcome.result, healing["action"], healing["settings"]["temperature"]) == ("rescued", "rewind", 0.6)
    assert "scatter" not in json.dumps(played.outcome.as_json())


@pytest.mark.parametrize("name", ["chat", "completions", "responses", "messages", "completion"])
def test_a_whole_reply_has_none_of_the_loop(name):
    dialect = DIALECTS[name]
    played = dialect.play(
        dialect.stream(LOOP), dialect.stream(REST), stream=False, backends=["llama-server"], answers=sound(dialect)
    )
    text = dialect.text_of_whole(played.json)
    assert text.startswith(PROSE) and text.endswith(REST) and text.count("scattered again") <= 1


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("name", ["chat", "completions", "messages", "ollama chat", "ollama generate"])
def test_ollama_goes_on_through_a_raw_prompt_where_its_template_closes_the_turn(name, stream):
    dialect = DIALECTS[name]
    rest = [DIALECTS["ollama generate"].head, *ollama_generate(REST)]
    played = dialect.play(dialect.stream(LOOP), rest, stream=stream, backends=["ollama"], answers=sound(dialect))
    assert sent(played)["raw"] and sent(played)["prompt"].startswith("Why?<|im_end|><|im_start|>assistant" + PROSE)
    assert sent(played)["options"]["repeat_penalty"] > 1.1 and played.outcome.result == "rescued"
    relayed = played.json if not stream else dialect.play([dialect.head, played.body], stream=False).json
    assert dialect.text_of_whole(relayed).startswith(PROSE) and dialect.text_of_whole(relayed).endswith(REST)


def test_the_seed_follows_from_the_request():
    seeds = [
        sent(healed(chat.request(prompt), chat.stream(LOOP), chat.stream(REST)))["seed"]
        for prompt in ("Why?", "Why?", "How?")
    ]
    assert seeds[0] == seeds[1] != seeds[2]


@pytest.mark.parametrize(
    ("runtime", "fields"), [("openai", {}), ("llama-server", {"response_format": {"type": "json_object"}})]
)
def test_with_no_prefill_or_under_a_grammar_it_starts_again(runtime, fields):
    played = healed(chat.request(**fields), chat.stream(LOOP), chat.stream(OTHER_PROSE), runtime=runtime)
    assert sent(played)["messages"] == chat.request()["messages"] and "seed" in sent(played)
    assert played.json["choices"][0]["message"]["content"] == OTHER_PROSE


@pytest.mark.parametrize("runtime", ["llama-server", "openai"])
def test_a_looping_tool_call_starts_again_after_its_preamble(runtime):
    preamble, good = (
        "I will save the text that you gave me now.",
        [*chat.call_deltas('{"a": 1}'), *chat.ending("tool_calls")],
    )
    looping = [*chat.deltas(preamble), *chat.call_deltas('{"text": "' + LOOP)]
    played = healed(chat.request(stream=True), looping, good, runtime=runtime)
    assert (played.outcome.result, chat.shown(played.body)) == ("rescued", preamble) and b"scatter" not in played.body


def test_tries_are_bounded_and_the_error_has_the_good_text():
    played = healed(chat.request(), chat.stream(LOOP), *[chat.stream(" " + "Then " * 40 + STUCK * 9, "length")] * 3)
    assert len(played.sent) == 4 and played.json["error"]["good_text"].startswith(PROSE)
    assert "good_text" not in json.dumps(played.outcome.as_json())


def test_one_setting_turns_it_off():
    played = healed(chat.request(), chat.stream(LOOP), chat.stream(LOOP), healing=False)
    assert played.outcome.result == "cut" and "dry_multiplier" not in sent(played)


def test_a_fallback_answers_if_nothing_was_shown_and_otherwise_the_same_model_goes_first():
    for stream, backend in ((False, "b1"), (True, "b0")):
        played = play(
            chat.request(stream=stream),
            chat.stream(LOOP),
            chat.stream(REST),
            backends=["llama-server"] * 2,
            answers=sound(),
        )
        assert [attempt.backend for attempt in played.outcome.attempts] == ["b0", backend]


def test_a_corrupt_back_end_is_not_healed():
    garbage = DIALECTS["chat"].play(chat.stream("TEXT"), stream=False).body.replace(b"TEXT", FLOOD[:60].encode())
    played = play(chat.request(), chat.stream(LOOP), backends=["llama-server"], answers=lambda send: [WHOLE, garbage])
    assert (played.outcome.result, played.outcome.healings, len(played.sent)) == ("cut", [], 1)


@pytest.mark.parametrize("stream", [True, False])
def test_a_stuck_thought_is_rewound_then_closed_then_turned_off(stream):
    stuck_again = chat.stream("", reasoning=" Let me see." + STUCK.replace("light", "glow") * 8)
    replies = chat.stream("", reasoning=LOOP), stuck_again, chat.stream(""), chat.stream(OTHER_PROSE)
    played = healed(chat.request(stream=stream), *replies)
    rewound, closed, plain = (sent(played, number) for number in (1, 2, 3))
    assert rewound["messages"][-1]["reasoning_content"].startswith(PROSE) and rewound["messages"][-1]["content"] == ""
    assert closed["messages"][-1]["content"].isspace() and plain["chat_template_kwargs"] == {"enable_thinking": False}
    assert [healing.action for healing in played.outcome.healings] == ["rewind", "close_thought", "thinking_off"]
    assert (chat.shown(played.body) if stream else played.json["choices"][0]["message"]["content"]) == OTHER_PROSE


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("name", ["chat", "messages"])
def test_a_thought_with_no_answer_is_closed(name, stream):
    dialect = DIALECTS[name]
    played = dialect.play(
        dialect.stream("", reasoning=PROSE),
        dialect.stream(OTHER_PROSE),
        stream=stream,
        backends=["llama-server"],
        answers=sound(dialect),
    )
    relayed = played.json if not stream else dialect.play([dialect.head, played.body], stream=False).json
    assert dialect.text_of_whole(relayed) == OTHER_PROSE and PROSE in json.dumps(relayed)
    assert [healing.action for healing in played.outcome.healings] == ["close_thought"]


def test_ollamas_thinking_is_closed_in_a_raw_prompt():
    dialect, rest = DIALECTS["ollama chat"], [DIALECTS["ollama generate"].head, *ollama_generate(OTHER_PROSE)]
    played = dialect.play(
        dialect.stream("", reasoning=PROSE), rest, stream=False, backends=["ollama"], answers=sound(dialect)
    )
    assert sent(played)["prompt"].endswith(f"<think>{PROSE}</think>\n\n")
    assert played.json["message"] == {"role": "assistant", "content": OTHER_PROSE, "thinking": PROSE}


@pytest.mark.parametrize("stream", [True, False])
def test_an_inline_thought_is_closed_for_the_model_and_for_the_client(stream):
    stuck_again = chat.stream(" Let me see." + STUCK.replace("light", "glow") * 8)
    played = healed(chat.request(stream=stream), chat.stream("<think>" + LOOP), stuck_again, chat.stream(OTHER_PROSE))
    text = chat.shown(played.body) if stream else played.json["choices"][0]["message"]["content"]
    assert text == sent(played)["messages"][-1]["content"] + OTHER_PROSE and text.endswith("</think>\n\n" + OTHER_PROSE)


def test_an_inline_thought_that_the_model_stops_in_is_closed():
    played = healed(chat.request(), chat.stream("<think>" + PROSE), chat.stream(OTHER_PROSE))
    assert played.json["choices"][0]["message"]["content"] == f"<think>{PROSE}\n</think>\n\n{OTHER_PROSE}"


@pytest.mark.parametrize("is_inline", [True, False])
def test_a_turn_of_the_user_that_the_thought_made_up_is_not_answered(is_inline):
    thought = PROSE + "\nuser\nWhat is the tallest mountain?"
    stuck = chat.stream("<think>" + thought) if is_inline else chat.stream("", reasoning=thought)
    played = healed(chat.request(stream=True), stuck, chat.stream(OTHER_PROSE))
    prefill = json.dumps(sent(played)["messages"][-1])
    assert PROSE in prefill and "mountain" not in prefill and chat.shown(played.body).endswith(OTHER_PROSE)


def test_a_healed_model_may_end_the_answer_where_the_loop_began():
    played = healed(chat.request(), chat.stream(LOOP), chat.stream(""))
    assert played.json["choices"][0]["message"]["content"].startswith(PROSE) and played.outcome.result == "rescued"
