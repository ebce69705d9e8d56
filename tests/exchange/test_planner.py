import json

import pytest

from garblegate.steps import Failure, Head, Tick
from tests.support import chat
from tests.support.scripted import WHOLE, play
from tests.support.texts import CHINESE, FLOOD, GARBAGE, HEALTHY, OTHER_PROSE, PROSE

STREAMING = chat.request(stream=True)
GOOD = chat.stream(OTHER_PROSE, id="good")
BAD = chat.stream(FLOOD)
TOOLS = [{"type": "function", "function": {"name": "save"}}]


def silence(seconds):
    return [Tick(now) for now in range(1, seconds + 1)]


@pytest.mark.parametrize("text", HEALTHY.values(), ids=HEALTHY)
def test_a_good_answer_passes_byte_for_byte(text):
    played = play(STREAMING, chat.stream(text))
    assert played.body == b"".join(chat.stream(text))
    assert (played.sent[0].body, played.outcome.result) == (json.dumps(STREAMING).encode(), "served")


@pytest.mark.parametrize("in_history", [False, True])
@pytest.mark.parametrize("text", GARBAGE.values(), ids=GARBAGE)
def test_garbage_becomes_a_502(text, in_history):
    history = [*STREAMING["messages"], {"role": "assistant", "content": text}] * in_history
    played = play({**STREAMING, "messages": history + STREAMING["messages"]}, *[chat.stream(text)] * 2, backends=1)
    assert (played.head.status, played.head.get("x-should-retry")) == (502, "false")
    assert played.json["error"]["type"] == "garbled_output"
    assert played.json["error"]["attempts"] == [{"backend": "b0", "outcome": "cut"}] * 2


def test_the_fallback_answers_alone_and_the_bad_attempt_is_stopped_early():
    played = play(STREAMING, BAD, GOOD)
    assert played.body == b"".join(GOOD)
    assert [played.head.get(f"x-garblegate-{name}") for name in ("backend", "model", "attempts", "request-id")] == [
        "b1", "model-good", "2", played.outcome.id,
    ]  # fmt: skip
    assert played.unread[0] > len(BAD) - 40


def test_a_lone_back_end_gets_one_fresh_try():
    played = play({**STREAMING, "seed": 1}, BAD, GOOD, backends=["llama-server"])
    retry = json.loads(played.sent[1].body)
    assert (played.outcome.result, retry["cache_prompt"]) == ("rescued", False)
    assert retry["seed"] != 1


def test_only_the_first_back_end_sees_credentials():
    played = play(STREAMING, BAD, GOOD, headers=[("Authorization", "Bearer secret"), ("X-Token", "secret")])
    assert [str(send.headers).count("secret") for send in played.sent] == [2, 0]


def test_a_reply_is_put_together_for_a_client_that_does_not_stream():
    played = play(
        chat.request(),
        chat.stream(PROSE + FLOOD),
        chat.stream(OTHER_PROSE, id="good", reasoning=PROSE),
        backends=["llama-server"] * 2,
    )
    assert json.loads(played.sent[0].body)["stream"] is True
    message = {"role": "assistant", "content": OTHER_PROSE, "reasoning_content": PROSE}
    assert played.json["choices"] == [{"index": 0, "message": message, "finish_reason": "stop"}]
    assert (played.json["id"], played.json["usage"]["total_tokens"]) == ("good", 12)
    assert played.head.get("content-type") == "application/json"


def test_a_back_end_that_does_not_stream_is_judged_whole():
    bad, good = (json.dumps({"choices": [{"message": {"content": text}}]}).encode() for text in (FLOOD, PROSE))
    assert play(chat.request(), [WHOLE, bad], [WHOLE, good[:9], good[9:]]).body == good


def test_a_cut_after_release_ends_in_an_error_and_a_broken_body():
    played = play(chat.request(stream=True, n=2), chat.stream(PROSE + FLOOD), GOOD)
    assert chat.documents(played.body)[-1]["error"]["code"] == "repetition_loop"
    assert played.broken and len(played.sent) == 1
    assert not any(mark in played.body for mark in (b"[DONE]", b"usage", b'"stop"'))


def test_after_released_reasoning_the_next_attempt_follows_in_the_same_stream():
    played = play(STREAMING, chat.stream(FLOOD, reasoning=PROSE), chat.stream(OTHER_PROSE, id="b", reasoning="Hmm."))
    assert (chat.shown(played.body), chat.shown(played.body, "role")) == (OTHER_PROSE, "assistant")
    assert chat.shown(played.body, "reasoning_content") == PROSE + "Hmm."
    assert {document["id"] for document in chat.documents(played.body)} == {"a"}


FAILURES = {
    "refused": [Failure("could not be reached")],
    "5xx": [Head(503, []), b"busy"],
    "error event": [chat.chunk({"content": "The"}), chat.event({"error": {"message": "out of memory"}})],
    "no final event": [*chat.stream("Blue.")[:-1], Failure("dropped the connection")],
    "no finish reason": [*chat.deltas("Blue."), chat.DONE],
    "aborted": chat.stream("The sky is", "abort"),
    "half a frame": [b'data: {"choi'],
    "not JSON": [b"data: <html>\n\n"],
    "dropped": [*chat.deltas("Blue."), Failure("dropped the connection")],
    "stall": [*chat.deltas("Blue"), *silence(125), *chat.ending()],
}


@pytest.mark.parametrize("reply", FAILURES.values(), ids=FAILURES)
def test_a_failed_attempt_falls_back(reply):
    played = play(chat.request(), reply, GOOD)
    assert played.json["choices"][0]["message"]["content"] == OTHER_PROSE
    assert [attempt.outcome for attempt in played.outcome.attempts] == ["failed", "served"]


def test_five_silent_minutes_before_the_first_token_are_no_stall():
    played = play(STREAMING, [*silence(300), *GOOD])
    assert played.body.replace(b": keep-alive\n\n", b"") == b"".join(GOOD)
    assert 10 < played.body.count(b": keep-alive") < 20


def test_five_silent_minutes_before_a_tool_call_are_no_stall():
    reply = [*chat.deltas("Saving."), *silence(300), *chat.call_deltas("{}"), *chat.ending("tool_calls")]
    assert play(chat.request(tools=TOOLS), reply).outcome.result == "served"


def test_endless_silence_is_a_stall():
    assert "stalled" in play(chat.request(), silence(1000), backends=["llama-server"]).json["error"]["message"]


def test_the_first_back_ends_refusal_is_final_and_unchanged():
    played = play(STREAMING, [Head(401, [("WWW-Authenticate", "Bearer")]), b"no"], GOOD)
    assert (played.head.status, played.head.get("www-authenticate"), played.body) == (401, "Bearer", b"no")
    assert (len(played.sent), played.outcome.result) == (1, "refused")


def test_a_fallbacks_refusal_is_only_a_failed_attempt():
    assert play(STREAMING, BAD, [Head(404, []), b"no such model"], GOOD).body == b"".join(GOOD)


def test_when_all_fail_the_client_gets_the_first_back_ends_reply():
    played = play(STREAMING, [Head(503, [("Retry-After", "7")]), b"loading"], FAILURES["refused"])
    assert (played.head.status, played.head.get("retry-after"), played.body) == (503, "7", b"loading")


def test_when_none_replies_the_error_may_be_retried():
    played = play(STREAMING, FAILURES["refused"], FAILURES["5xx"])
    assert (played.head.status, played.json["error"]["code"]) == (502, "upstream_unavailable")
    assert not played.head.get("x-should-retry")


def test_a_tool_call_is_held_until_it_is_whole():
    call = [*chat.call_deltas(json.dumps({"text": PROSE + "\n" + CHINESE})), *chat.ending("tool_calls")]
    assert play(STREAMING, call).writes == [b"".join(call)]
    assert play(STREAMING, chat.call_deltas('{"text": "' + PROSE + FLOOD), GOOD).body == b"".join(GOOD)


def test_equal_tool_calls_are_not_a_loop():
    calls = [frame for call in range(30) for frame in chat.call_deltas('{"city": "Oslo"}', call)]
    message = play(chat.request(), [*calls, *chat.ending("tool_calls")]).json["choices"][0]["message"]
    function = {"name": "save", "arguments": '{"city": "Oslo"}'}
    assert message["tool_calls"] == [{"id": f"call{n}", "type": "function", "function": function} for n in range(30)]


@pytest.mark.parametrize(("second", "result"), [(PROSE, "served"), (FLOOD[: len(PROSE)], "cut")])
def test_choices_are_watched_apart(second, result):
    woven = [frame for pair in zip(chat.deltas(PROSE), chat.deltas(second, index=1), strict=True) for frame in pair]
    reply = [*woven, chat.chunk({}, "stop", index=1), *chat.ending()]
    assert play(chat.request(n=2, stream=True), reply, reply, backends=1).outcome.result == result


@pytest.mark.parametrize(
    ("fields", "reply", "result"),
    [
        ({"stop": ["\n"]}, chat.stream(""), "served"),
        ({"max_tokens": 1}, chat.stream("", "length"), "served"),
        ({}, chat.stream("", "length", reasoning=PROSE), "served"),
        ({"messages": [{"role": "assistant", "content": "Done."}], "stream": True}, chat.stream(""), "served"),
        ({}, chat.stream("", "length"), "cut"),
        ({}, chat.stream("\n\n", reasoning=PROSE), "cut"),
    ],
)
def test_an_empty_answer_is_cut_only_where_one_was_due(fields, reply, result):
    assert play(chat.request(**fields), reply, reply, backends=1).outcome.result == result


def test_a_hold_is_timed_from_its_first_text_even_if_that_came_with_safe_text(monkeypatch):
    frames, now = chat.stream(PROSE), 1

    def pause(self, seconds):
        nonlocal now
        now += seconds
        yield from ()

    monkeypatch.setattr("garblegate.exchange.writer.StreamWriter.tick", pause)
    monkeypatch.setattr("garblegate.exchange.attempt.monotonic", lambda: now)
    assert play(STREAMING, [b"".join(frames[:11]), Tick(5), b"".join(frames[11:])]).outcome.longest_hold == 5


def test_a_fallback_that_starts_over_fails_the_same_way_however_its_bytes_arrive():
    broken, again = chat.deltas(PROSE[:64]), chat.stream(PROSE + FLOOD)
    for second in (again, [b"".join(again)]):
        attempts = play(STREAMING, broken, second, backends=["vllm"] * 2).outcome.attempts
        assert attempts[1].reason.startswith("started over")
