import json

import pytest
from aiohttp import web

from garblegate.steps import Failure
from tests.support import chat
from tests.support.formats import ASKING, DIALECTS, LINES, ollama_chat
from tests.support.scripted import play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE

DOWN = [Failure("could not be reached")]


def translated(reply=None, runtime="llama-server", **fields):
    request = {"model": "m", "messages": ASKING, **fields}
    return play(request, DOWN, reply or chat.stream(PROSE), path="/api/chat", backends=["ollama", runtime])


async def test_each_back_end_gets_its_own_model_name_and_credentials(http):
    bad, good = Streaming(chat.stream(FLOOD)), Streaming(chat.stream(PROSE))
    async with (
        mock(bad) as first,
        mock(good) as second,
        proxy(first, {"url": second, "api_key": "ours", "models": {"*": "other"}}) as url,
    ):
        await http.post(
            url + "/v1/chat/completions?key=theirs", json=chat.request(), headers={"Authorization": "Bearer theirs"}
        )
    seen = [
        (r.headers["Authorization"], r.query_string, json.loads(body)["model"])
        for r, body in bad.requests + good.requests
    ]
    assert seen == [("Bearer theirs", "key=theirs", "m"), ("Bearer ours", "", "other")]


@pytest.mark.parametrize(
    ("path", "request_", "runtime", "reason"),
    [
        ("/v1/chat/completions", chat.request(grammar="root ::= [0-9]"), "ollama", "'grammar'"),
        ("/v1/chat/completions", chat.request(tool_choice="required"), "ollama", "'tool_choice'"),
        ("/v1/responses", {"input": "And?", "previous_response_id": "r"}, "llama-server", "earlier response"),
        ("/completion", {"prompt": "The sky"}, "ollama", "does not speak"),
        ("/api/generate", {"prompt": "Why?"}, "llama-server", "does not speak"),
    ],
)
def test_a_back_end_that_would_drop_something_is_skipped(path, request_, runtime, reason):
    played = play(request_, DOWN, path=path, backends=["llama-server", runtime])
    assert len(played.sent) == 1 and reason in played.outcome.attempts[1].reason


def test_ollama_chat_is_answered_by_an_openai_back_end():
    played = translated(chat.stream(PROSE, "length", reasoning="Hmm."), stream=False)
    assert played.json["message"] == {"role": "assistant", "content": PROSE, "thinking": "Hmm."}
    assert [played.json[key] for key in ("model", "done", "done_reason", "eval_count")] == ["m", True, "length", 7]


def test_a_translated_stream_is_lines_with_whole_tool_calls():
    played = translated([*chat.call_deltas('{"city": "Oslo"}'), *chat.ending("tool_calls")])
    call, done = map(json.loads, played.body.splitlines())
    assert call["message"]["tool_calls"][0]["function"] == {"name": "save", "arguments": {"city": "Oslo"}}
    assert done["done"] and played.head.get("content-type") == "application/x-ndjson"


def test_every_part_of_the_request_is_translated():
    calls = [{"function": {"name": name, "arguments": {"n": 1}}} for name in ("a", "b")]
    turns = [{"role": "user", "content": "Look.", "images": ["/9j/4AAQ"]}, {"role": "assistant", "tool_calls": calls}]
    turns += [{"role": "tool", "tool_name": "b", "content": "2"}, {"role": "tool", "content": "1"}]
    options = {"num_predict": 9, "top_k": 5, "num_ctx": 2048, "stop": ["x"]}
    sent = json.loads(translated(messages=turns, options=options, format="json", think=False).sent[1].body)
    assert [sent[key] for key in ("max_tokens", "top_k", "stop")] == [9, 5, ["x"]]
    assert (sent["response_format"], sent["chat_template_kwargs"]) == (
        {"type": "json_object"},
        {"enable_thinking": False},
    )
    assert sent["messages"][0]["content"][0]["image_url"]["url"] == "data:image/jpeg;base64,/9j/4AAQ"
    assert [turn["tool_call_id"] for turn in sent["messages"][2:]] == [
        call["id"] for call in sent["messages"][1]["tool_calls"]
    ][::-1]


@pytest.mark.parametrize("fields", [{"options": {"top_k": 5}}, {"think": True}, {"novelty": 1}])
def test_what_has_no_translation_skips_the_back_end(fields):
    assert translated(runtime="openai", **fields).outcome.attempts[1].outcome == "skipped"


def test_a_back_end_whose_fallbacks_cannot_serve_gets_the_fresh_try():
    played = DIALECTS["completion"].play(
        DIALECTS["completion"].stream(FLOOD), DIALECTS["completion"].stream(PROSE), backends=["llama-server", "ollama"]
    )
    assert [attempt.outcome for attempt in played.outcome.attempts] == ["cut", "skipped", "served"]


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"mode": "observe"}, True),
        ({"headers": [("X-Garblegate-Mode", "observe")]}, True),
        ({"headers": [("X-Garblegate-Mode", "off")]}, False),
    ],
)
def test_observing_holds_and_cuts_nothing(options, verdict):
    stream = ollama_chat(FLOOD)
    played = DIALECTS["ollama chat"].play([LINES, *stream], ollama_chat(PROSE), **options)
    assert played.writes == stream and len(played.sent) == 1
    assert (played.outcome.verdict is not None) == verdict
    assert "garblegate" not in str(played.sent[0].headers).lower()


async def test_a_back_end_that_cannot_be_recognised_yet_gets_the_request_as_it_came(http):
    backend = Streaming(ollama_chat(PROSE), content_type="application/x-ndjson")

    async def overloaded(request):
        return web.Response(status=504) if request.method == "GET" else await backend(request)

    async with mock(overloaded) as upstream, proxy(upstream) as url:
        assert await (await http.post(url + "/api/chat", json=chat.request())).read() == b"".join(ollama_chat(PROSE))
    assert backend.requests[0][0].path == "/api/chat"
