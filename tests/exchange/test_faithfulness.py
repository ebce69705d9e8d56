"""A reply is the one that the runtime would have given: the same form, the same limit, the same silence."""

import json

import pytest
from aiohttp import web

from garblegate.steps import Failure
from tests.support import chat
from tests.support.formats import ASKING, DIALECTS, completions, messages, named, responses
from tests.support.scripted import WHOLE, play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import CHINESE, FLOOD, PROSE

DROPPED = Failure("dropped the connection")
SCHEMA = {"type": "object"}
TOOLS = [{"type": "function", "function": {"name": "save"}}]
WHOLE_REPLY = [WHOLE, json.dumps({"choices": [{"message": {"content": PROSE}, "text": PROSE}]}).encode()]


@pytest.mark.parametrize("dialect", ["completions", "completion", "infill"])
@pytest.mark.parametrize(
    "fields",
    [
        {"json_schema": SCHEMA},
        {"json_schema": {}},
        {"grammar": "root ::= [a-z ]+"},
        {"response_format": {"type": "json_object"}},
        {"guided_json": SCHEMA},
        {"regex": "[a-z ]+"},
    ],
    ids=str,
)
def test_a_text_under_a_grammar_is_never_continued(dialect, fields):
    stream, path = DIALECTS[dialect].stream, DIALECTS[dialect].path
    request = {"prompt": "The sky", "stream": True, **fields}
    played = play(request, [*stream(PROSE)[:20], DROPPED], stream(PROSE[64:]), path=path, backends=["llama-server"] * 2)
    assert played.broken and len(played.outcome.attempts) == 1


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("chat", {"json_schema": SCHEMA}),
        ("chat", {"structured_outputs": {"choice": ["a"]}}),
        ("chat", {"tools": TOOLS, "tool_choice": "required"}),
        ("messages", {"output_format": {"type": "json_schema"}}),
        ("messages", {"tools": TOOLS, "tool_choice": {"type": "any"}}),
        ("ollama chat", {"format": {}}),
    ],
    ids=str,
)
def test_nor_is_a_chat(dialect, fields):
    spoken = DIALECTS[dialect]
    broken = [spoken.head, *spoken.stream(PROSE)[:24], DROPPED]
    played = play({**spoken.request, "stream": True, **fields}, broken, path=spoken.path, backends=[spoken.runtime] * 2)
    assert played.broken and len(played.outcome.attempts) == 1


def test_reasoning_that_was_shown_counts_against_the_limit():
    first = [*chat.deltas(PROSE, "reasoning_content")[:36], DROPPED]
    played = play(chat.request(stream=True, max_tokens=100), first, chat.stream(PROSE))
    assert json.loads(played.sent[1].body)["max_tokens"] == 100 - 32


def test_where_no_runtime_can_count_a_limit_is_still_never_passed():
    first = [*completions(CHINESE)[:5], DROPPED]
    played = play(
        {"prompt": "天", "stream": True, "max_tokens": 100}, first, completions(CHINESE[16:]), path="/v1/completions"
    )
    assert json.loads(played.sent[1].body)["max_tokens"] == 100 - len(CHINESE[:16].encode())


@pytest.mark.parametrize(
    ("runtime", "path", "fields", "sent"),
    [
        ("vllm", "/v1/completions", {}, {}),
        ("vllm", "/v1/completions", {"max_tokens": 99999}, {"max_tokens": 15921}),
        ("llama-server", "/v1/completions", {"n_predict": 5}, {"n_predict": 5}),
        ("openai", "/v1/chat/completions", {"max_completion_tokens": 99999}, {"max_completion_tokens": 15905}),
    ],
)
async def test_the_window_lowers_a_limit_and_never_raises_one(http, runtime, path, fields, sent):
    backend = Streaming(chat.stream(PROSE))
    async with mock(backend) as upstream, proxy({"url": upstream, "runtime": runtime, "context_window": 16000}) as url:
        await http.post(url + path, json={"prompt": "The sky", "stream": True, **fields})
    limits = {
        key: value for key, value in json.loads(backend.requests[-1][1]).items() if key not in ("prompt", "stream")
    }
    assert limits == pytest.approx(sent, abs=50)


async def test_nor_the_limit_in_an_ollama_model_file(http):
    backend = Streaming([])

    async def ollama(request):
        if request.path == "/api/show":
            about = {"general.architecture": "llama", "llama.context_length": 8192}
            return web.json_response({"parameters": "num_predict    32\nnum_ctx   4096", "model_info": about})
        return await backend(request)

    async with mock(ollama) as upstream, proxy({"url": upstream, "runtime": "ollama"}) as url:
        await http.post(url + "/api/chat", json=chat.request())
    assert "options" not in json.loads(backend.requests[0][1])


@pytest.mark.parametrize("runtime", ["llama-cpp-python", "ollama", "lm-studio"])
def test_a_fallback_gets_the_limit_in_a_field_that_it_knows(runtime):
    played = play(chat.request(max_completion_tokens=5), [DROPPED], WHOLE_REPLY, backends=["llama-server", runtime])
    assert json.loads(played.sent[1].body)["max_tokens"] == 5


def test_a_completion_with_no_limit_means_the_first_back_ends_default():
    played = play({"prompt": "The"}, [DROPPED], WHOLE_REPLY, path="/v1/completions", backends=["vllm", "llama-server"])
    assert json.loads(played.sent[1].body)["max_tokens"] == 16


@pytest.mark.parametrize(
    ("runtime", "fields"),
    [
        *((name, {}) for name in ("openai", "vllm", "lm-studio", "ovms")),
        *((name, {"tools": TOOLS}) for name in ("llama-server", "ollama")),
    ],
)
def test_a_request_is_made_to_stream_only_where_that_is_known_to_change_nothing(runtime, fields):
    played = play(chat.request(**fields), WHOLE_REPLY, backends=[runtime])
    assert (json.loads(played.sent[0].body), played.body) == (chat.request(**fields), WHOLE_REPLY[1])


def spending(tokens, finish, **details):
    usage = {"prompt_tokens": 5, "completion_tokens": tokens, "completion_tokens_details": details}
    return [chat.chunk({}, finish), chat.event({"choices": [], "usage": usage}), chat.DONE]


AFTER_A_TOOL = [*ASKING, {"role": "assistant", "tool_calls": []}, {"role": "tool", "content": "Saved."}]


@pytest.mark.parametrize(
    ("fields", "reply", "result"),
    [
        ({"stop": ["END"]}, spending(2, "stop"), "served"),
        ({"stop": ["END"]}, spending(500, "stop"), "cut"),
        ({"stop": ["END"], "max_tokens": 500}, chat.stream("", "length"), "cut"),
        ({"stop": ["END"]}, chat.stream("", reasoning=PROSE), "cut"),
        ({"messages": AFTER_A_TOOL}, spending(1, "stop"), "served"),
        ({"messages": AFTER_A_TOOL}, chat.stream("", reasoning=PROSE), "served"),
        ({"messages": AFTER_A_TOOL}, spending(500, "length"), "cut"),
        ({"max_tokens": 500}, spending(500, "length", reasoning_tokens=500), "served"),
        ({"max_tokens": 500, "include_reasoning": False}, spending(500, "length"), "served"),
        ({"max_tokens": 500}, spending(500, "length", reasoning_tokens=0), "cut"),
    ],
)
def test_an_empty_answer_passes_only_where_it_can_be_right(fields, reply, result):
    assert play(chat.request(**fields), reply, reply, backends=1).outcome.result == result


@pytest.mark.parametrize(
    ("path", "request_", "reply"),
    [
        (
            "/v1/messages",
            {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": "Saved."}]}]},
            messages(""),
        ),
        ("/v1/responses", {"input": [{"type": "function_call_output", "output": "Saved."}]}, responses("")),
        (
            "/v1/messages",
            {"messages": ASKING, "max_tokens": 500},
            [
                messages("")[0],
                named("content_block_start", index=0, content_block={"type": "redacted_thinking", "data": "x"}),
                named("message_delta", delta={"stop_reason": "max_tokens"}, usage={"output_tokens": 500}),
                named("message_stop"),
            ],
        ),
    ],
)
def test_so_it_does_in_the_other_formats(path, request_, reply):
    assert play({**request_, "stream": True}, reply, reply, path=path, backends=1).outcome.result == "served"


@pytest.mark.parametrize(
    ("runtime", "dialect", "added"),
    [
        ("llama-server", "chat", {"seed", "cache_prompt"}),
        ("vllm", "chat", {"seed", "cache_salt"}),
        ("openai", "chat", {"seed"}),
        ("openai", "messages", set()),
        ("openai", "responses", set()),
    ],
)
def test_a_retry_sends_a_runtime_only_fields_that_it_knows(runtime, dialect, added):
    spoken = DIALECTS[dialect]
    first, retry = (
        json.loads(send.body)
        for send in spoken.play(spoken.stream(FLOOD), spoken.stream(PROSE), backends=[runtime]).sent
    )
    assert retry.keys() - first.keys() == added
