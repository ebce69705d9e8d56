import json

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from garblegate.wire import FORMATS
from tests.support import chat
from tests.support.formats import DIALECTS, LINES, line, messages, named, ollama_chat, responses
from tests.support.scripted import WHOLE, play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import CHINESE, FLOOD, OTHER_PROSE, PROSE

every_dialect = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


@every_dialect
def test_a_good_stream_passes_unchanged_and_garbage_falls_back(dialect):
    good = dialect.stream(PROSE)
    assert dialect.play(good).body == dialect.play(dialect.stream(FLOOD), good).body == b"".join(good)


@every_dialect
def test_a_whole_reply_is_put_together_from_the_stream(dialect):
    played = dialect.play(dialect.stream(PROSE + FLOOD), dialect.stream(CHINESE), stream=False)
    assert dialect.text_of_whole(played.json) == CHINESE


@every_dialect
def test_a_reply_that_comes_whole_is_judged_whole(dialect):
    bad, good = (
        dialect.play(dialect.stream(PROSE), stream=False).body.replace(PROSE.encode(), t.encode())
        for t in (FLOOD, CHINESE)
    )
    assert dialect.play([WHOLE, bad], [WHOLE, good], stream=False).body == good


@every_dialect
def test_a_stream_without_its_final_event_is_no_success(dialect):
    frames = dialect.stream("Blue.")
    played = dialect.play(frames[:-3] if frames[-1] == chat.DONE else frames[:-1])  # there a finish reason is enough
    assert (played.head.status, played.outcome.result) == (502, "failed")


@every_dialect
@given(text=st.sampled_from([PROSE, CHINESE, FLOOD, PROSE + FLOOD]), crlf=st.booleans(), data=st.data())
def test_any_split_of_the_bytes_gives_the_client_the_same_bytes(dialect, text, crlf, data):
    whole = b"".join(dialect.stream(text[:500])).replace(b"\n", b"\r\n" if crlf else b"\n")
    cuts = sorted(data.draw(st.sets(st.integers(1, len(whole) - 1), max_size=60)))
    parts = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    good = dialect.stream(OTHER_PROSE)
    assert dialect.play(parts, good).body == dialect.play([whole], good).body


@every_dialect
def test_byte_by_byte_is_the_same_too(dialect):
    whole = b"".join(dialect.stream(CHINESE))
    assert dialect.play([bytes([byte]) for byte in whole]).body == whole


@pytest.mark.parametrize(
    "path", ["/chat/completions", "/v3/chat/completions", "/v3/v1/chat/completions", "/api/v0/chat/completions"]
)
def test_an_alias_is_guarded_and_each_back_end_gets_its_own_path(path):
    bad = chat.stream(FLOOD)
    played = play(chat.request(), bad, bad, chat.stream(PROSE), path=path, backends=["openai", "ollama", "ovms"])
    assert [send.path for send in played.sent] == [path, "/v1/chat/completions", "/v3/chat/completions"]


def test_comments_empty_choices_and_a_trailing_done_pass():
    stream = [b": ping\r\n\r\n", chat.event({"choices": []}), *chat.stream(PROSE)]
    assert DIALECTS["chat"].play(stream).body == b"".join(stream)
    stream = [*responses(PROSE), chat.DONE]
    assert DIALECTS["responses"].play(stream).body == b"".join(stream)


@pytest.mark.parametrize("error", [b'{"error":"out of memory"}', b'error: {"message":"out of memory"}\n\n'])
def test_an_error_outside_a_data_field_is_read(error):
    assert "out of memory" in DIALECTS["chat"].play([*chat.deltas("The"), error]).json["error"]["message"]


def test_invalid_utf8_is_garbage_in_bulk_and_passes_as_a_blemish():
    stream = b"".join(chat.stream(PROSE.replace("colour", "col#ur"))).replace(b"#", b"\xff")
    assert DIALECTS["chat"].play([stream]).body == stream
    stream = b"".join(chat.stream("a#b##c d#e#" * 9)).replace(b"#", b"\xff")
    assert DIALECTS["chat"].play([stream], [stream]).outcome.result == "cut"


def test_half_a_surrogate_pair_in_each_chunk_is_joined_again():
    halves = [chat.chunk({"content": "#"}).replace(b"#", escape) for escape in (rb"\ud83d", rb"\ude00")]
    played = DIALECTS["chat"].play([*chat.deltas("Hello "), *halves, *chat.ending()], stream=False)
    assert played.json["choices"][0]["message"]["content"] == "Hello 😀"


def test_ollamas_silent_stop_after_repeated_tokens_is_a_cut():
    silent = [line(message={"content": "."})] * 31
    played = DIALECTS["ollama chat"].play(silent, silent)
    assert played.json["error"].startswith("repetition_loop: ") and played.head.get("x-should-retry") == "false"


@pytest.mark.parametrize(("path", "request_"), [("/api/chat", {"messages": []}), ("/api/generate", {"keep_alive": 0})])
def test_ollamas_load_and_unload_pass(path, request_):
    reply = line(response="", done=True, done_reason="load")
    played = play({"model": "m", **request_}, [WHOLE, reply], path=path)
    assert (played.body, json.loads(played.sent[0].body)) == (reply, {"model": "m", **request_})


def test_responses_that_spent_their_budget_on_reasoning_are_not_empty():
    stream = [
        frame.replace(b'"completed",', b'"completed", "usage": {"output_tokens": 64},')
        for frame in responses("", PROSE)
    ]
    assert play({"input": "Why?", "max_output_tokens": 64}, stream, path="/v1/responses").outcome.result == "served"


def test_several_prompts_end_with_the_last_of_them():
    stream = [
        chat.event({"index": index, "content": "" if stop else "blue", "stop": stop})
        for index in (0, 1)
        for stop in (False, True)
    ]
    assert play({"prompt": ["a", "b"], "stream": True}, stream, path="/completion").body == b"".join(stream)


@pytest.mark.parametrize("fields", [{"logprobs": True}, {"n": 2}])
def test_what_cannot_be_put_together_is_sent_as_it_came(fields):
    reply = json.dumps({"choices": [{"message": {"content": PROSE}}]}).encode()
    assert json.loads(play(chat.request(**fields), [WHOLE, reply]).sent[0].body) == chat.request(**fields)


def test_thinking_and_tool_use_are_put_together():
    call = [named("content_block_start", index=2, content_block={"type": "tool_use", "id": "t", "name": "save"})]
    call += [
        named("content_block_delta", index=2, delta={"type": "input_json_delta", "partial_json": part})
        for part in ('{"a"', ": 1}")
    ]
    stream = messages("Saving.", reasoning=PROSE)
    assert DIALECTS["messages"].play([*stream[:-2], *call, *stream[-2:]], stream=False).json["content"] == [
        {"type": "thinking", "thinking": PROSE},
        {"type": "text", "text": "Saving."},
        {"type": "tool_use", "id": "t", "name": "save", "input": {"a": 1}},
    ]


def test_garbage_in_an_ollama_tool_call_is_cut():
    call = line(message={"tool_calls": [{"function": {"name": "save", "arguments": {"text": FLOOD}}}]})
    assert DIALECTS["ollama chat"].play([LINES, call], ollama_chat(PROSE)).outcome.result == "rescued"


async def test_the_sdks_stream_helpers_follow_a_second_attempt_after_reasoning():
    def backends(stream):
        return mock(Streaming(stream(FLOOD, reasoning=PROSE))), mock(Streaming(stream(OTHER_PROSE, reasoning="Hmm.")))

    bad, good = backends(messages)
    async with (
        bad as first,
        good as second,
        proxy(first, second) as url,
        anthropic.AsyncAnthropic(base_url=url, api_key="none") as client,
    ):
        async with client.messages.stream(**chat.request(max_tokens=500)) as stream:
            blocks = (await stream.get_final_message()).content
    assert [getattr(block, block.type) for block in blocks] == [PROSE, "Hmm.", OTHER_PROSE]

    bad, good = backends(responses)
    async with (
        bad as first,
        good as second,
        proxy(first, second) as url,
        openai.AsyncOpenAI(base_url=url + "/v1", api_key="none") as client,
    ):
        async with client.responses.stream(model="m", input="Why?") as stream:
            events = [event async for event in stream]
    assert [event.snapshot for event in events if event.type == "response.output_text.delta"][-1] == OTHER_PROSE
    assert [event.sequence_number for event in events] == list(range(len(events)))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "stop", "text", "assistant", "message_start", "content_block_delta", "response.completed"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(
        ["choices", "delta", "message", "messages", "content", "index", "type", "tool_calls", "function", "done", "stop", "prompt", "input",
         "options", "finish_reason", "response", "usage", "model", "role", "n", "text", "output", "results", "stream", "max_tokens"]), inner, max_size=5),
    max_leaves=25,
)  # fmt: skip


@every_dialect
@given(
    request=st.dictionaries(
        st.sampled_from(["messages", "prompt", "input", "options", "n", "model", "stream", "text"]), JSON
    ),
    documents=st.lists(JSON, max_size=4),
)
def test_documents_of_any_shape_end_in_an_answer_or_an_error(dialect, request, documents):
    frames = [FORMATS[dialect.path].framing.template % json.dumps(document).encode() for document in documents]
    reply = [dialect.head, *frames, *dialect.stream("Blue.")]
    played = play(
        {**dialect.request, **request}, reply, reply, reply, path=dialect.path, backends=[dialect.runtime, "vllm"]
    )
    assert played.head and played.outcome.result != "abandoned"


def test_empty_fields_in_later_deltas_erase_nothing():
    opening, *rest = chat.call_deltas("{}")
    later = [frame.replace(b'"function": {', b'"id": "", "function": {"name": "", ') for frame in rest]
    (call,) = play(chat.request(), [opening, *later, *chat.ending("tool_calls")]).json["choices"][0]["message"][
        "tool_calls"
    ]
    assert (call["id"], call["function"]) == ("call0", {"name": "save", "arguments": "{}"})


@pytest.mark.parametrize(
    "calls",
    [
        [chat.chunk({"tool_calls": [{"index": 0, "function": {"name": FLOOD}}]})],
        [chat.chunk({"function_call": {"arguments": FLOOD}})],
        [frame for call in range(60) for frame in chat.call_deltas('{"path": "."}', call)],
    ],
    ids=["name", "function_call", "the same call"],
)
def test_garbage_anywhere_in_tool_calls_is_cut(calls):
    assert (
        play(chat.request(), [*calls, *chat.ending("length")], chat.stream(PROSE)).outcome.attempts[0].outcome == "cut"
    )


def test_half_a_tool_call_is_no_answer_unless_the_tokens_ran_out():
    call = [named("content_block_start", index=1, content_block={"type": "tool_use", "id": "t", "name": "save"})]
    call.append(named("content_block_delta", index=1, delta={"type": "input_json_delta", "partial_json": '{"a'}))
    stream = messages("Saving.")
    broken = [*stream[:-2], *call, *stream[-2:]]
    assert DIALECTS["messages"].play(broken, broken, stream=False, backends=["llama-server"]).outcome.result == "failed"


def test_openais_format_on_llama_servers_route_is_not_taken_for_a_whole_answer():
    assert DIALECTS["completion"].play(DIALECTS["completions"].stream(PROSE)).outcome.result == "failed"


def test_a_back_ends_own_words_reach_the_client_and_not_the_record():
    played = play(chat.request(), [chat.event({"error": {"message": "cannot parse: private"}})])
    assert "private" in played.json["error"]["message"] and "private" not in str(played.outcome.as_json())


def test_llama_cpp_pythons_server_is_not_made_to_stream():
    reply = json.dumps({"choices": [{"message": {"content": PROSE}}]}).encode()
    assert "stream" not in json.loads(play(chat.request(), [WHOLE, reply], backends=["llama-cpp-python"]).sent[0].body)
