import json

import pytest

from garblegate.steps import Head
from tests.support import chat
from tests.support.formats import DIALECTS
from tests.support.scripted import WHOLE, play
from tests.support.texts import FLOOD, OTHER_PROSE, PROSE

LABELS = "approved\n" * 40


def answering(dialect, text):
    """A back end that gives this answer to the appeal's question."""
    body = dialect.play(dialect.stream("TEXT"), stream=False).body.replace(b"TEXT", text.encode())
    return lambda send: [WHOLE, body] if send.path == dialect.path else [Head(404, [])]


SOUND = answering(DIALECTS["chat"], "It is Paris.")


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_odd_text_from_a_sound_back_end_arrives_unchanged(dialect):
    stream = dialect.stream(LABELS)
    played = dialect.play(stream, stream, backends=[dialect.runtime], answers=answering(dialect, "Paris, on Thursday."))
    assert played.body == b"".join(stream) and played.sent[0].body == played.sent[1].body
    assert [attempt.reason for attempt in played.outcome.attempts] == ["repetition_loop", "on appeal"]


def test_the_question_follows_the_clients_own_conversation_and_sampling():
    request = chat.request(temperature=1.3, stop=["."], response_format={"type": "json_object"}, stream=True)
    played = play(request, *[chat.stream(LABELS)] * 2, backends=1, answers=SOUND)
    asked = json.loads(played.questions[-1].body)
    assert asked["messages"][0] == request["messages"][0] and "France" in asked["messages"][-1]["content"]
    assert asked["temperature"] == 1.3 and not asked.keys() & {"stop", "response_format"}


@pytest.mark.parametrize("answer", [FLOOD, "A kind of cheese."], ids=["garbage", "wrong"])
def test_a_back_end_that_is_not_sound_gets_no_appeal(answer):
    played = play(chat.request(), *[chat.stream(LABELS)] * 2, backends=1, answers=answering(DIALECTS["chat"], answer))
    assert (played.outcome.result, len(played.sent)) == ("cut", 1)


@pytest.mark.parametrize(("text", "finish"), [(LABELS * 20, "stop"), (LABELS, "length")], ids=["runs on", "is stopped"])
def test_an_appeal_buys_time_and_no_pass(text, finish):
    played = play(chat.request(stream=True), *[chat.stream(text, finish)] * 8, backends=1, answers=SOUND)
    assert (played.head.status, played.outcome.result) == (502, "cut")


def test_a_fallback_answers_first_and_the_same_shape_from_it_leads_to_the_appeal():
    assert not play(chat.request(), chat.stream(LABELS), chat.stream(OTHER_PROSE), answers=SOUND).outcome.attempts[2:]
    played = play(chat.request(), *[chat.stream(LABELS)] * 3, backends=2, answers=SOUND)
    assert [(attempt.backend, attempt.outcome) for attempt in played.outcome.attempts][-1] == ("b0", "served")


def test_after_good_text_the_appeal_goes_on_from_what_was_shown():
    text = PROSE[:256] + LABELS
    played = play(chat.request(stream=True), chat.stream(text), chat.stream(LABELS), backends=["vllm"], answers=SOUND)
    assert json.loads(played.sent[1].body)["messages"][-1]["content"] == PROSE[:256]
    assert chat.shown(played.body) == text


def test_a_model_that_copies_our_closing_turn_is_asked_again_after_an_example():
    def answers(send):
        return answering(DIALECTS["chat"], "It is Paris." if b"Rome" in send.body else "Done.")(send)

    played = play(chat.request(), *[chat.stream(LABELS)] * 2, backends=1, answers=answers)
    assert played.outcome.attempts[-1].reason == "on appeal"
