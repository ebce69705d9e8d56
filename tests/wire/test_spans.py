import json
from collections.abc import Mapping
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from garblegate.detectors.api import both_ends
from garblegate.errors import InvalidRequest
from garblegate.wire import CHAT, FORMATS, OLLAMA_CHAT, spans
from garblegate.wire.documents import dump, quoted
from garblegate.wire.prompts import Prefill
from garblegate.wire.request import read_request
from garblegate.wire.translation import as_openai_request
from tests.support import chat
from tests.support.scripted import WHOLE, play
from tests.support.texts import CHINESE, FLOOD, PROSE

TEXT = st.text('ab"\\,[]{}: \n好😀', max_size=40)
JSON = st.recursive(
    st.none() | st.integers(-99, 99) | TEXT,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXT, inner, max_size=6),
    max_leaves=40,
)
LONG = (PROSE + CHINESE + '😀"\\\n') * 3000


def expanded(value):
    if isinstance(value, spans.LongString):
        return value.text()
    if isinstance(value, Mapping):
        return {key: expanded(item) for key, item in value.items()}
    return [expanded(item) for item in value] if isinstance(value, list | spans.LongArray) else value


@given(JSON, st.integers(8, 40), st.sampled_from([None, 2]), st.booleans())
def test_a_document_reads_and_writes_the_same_in_pieces_of_any_size(document, piece, indent, ascii_only):
    body = json.dumps([document], indent=indent, ensure_ascii=ascii_only).encode()
    with patch.multiple(spans, PIECE=piece, SHORT_VALUE=8, DEEPEST_OPENED=99):
        value = spans.parse(memoryview(body), longest=piece)
        assert expanded(value) == json.loads(dump(value)) == json.loads(expanded(quoted(value))) == [document]


@pytest.mark.parametrize("ascii_only", [True, False])
@pytest.mark.parametrize("shift", range(12))
def test_detectors_get_both_ends_of_a_long_prompt(shift, ascii_only):
    prompt = "x" * shift + "😀\\" * 200_000 + "y" * shift
    body = json.dumps(chat.request(prompt), ensure_ascii=ascii_only).encode()
    assert read_request(CHAT, "", [], body).context.prompt == both_ends(prompt)


def test_a_large_chat_is_prefilled_measured_and_translated_whole():
    call = {"function": {"name": "save", "arguments": {"text": LONG}}}
    messages = [
        {"role": "user", "content": LONG, "images": ["/9j/" + "A" * 99999]},
        {"role": "assistant", "tool_calls": [call]},
    ]
    plain = {"model": "m", "messages": [*messages, {"role": "assistant", "content": LONG}]}
    large = read_request(OLLAMA_CHAT, "", [], dump(plain)).document
    assert isinstance(large["messages"], spans.LongArray)
    assert json.loads(dump(OLLAMA_CHAT.prefill(large, Prefill("More"))))["messages"] == [
        *messages,
        {"role": "assistant", "content": LONG + "More"},
    ]
    assert [turn["content"][: len(LONG)] == LONG for turn in json.loads(dump(OLLAMA_CHAT.turns(large)))] == [
        True,
        False,
        True,
    ]
    picture, calling, _ = json.loads(dump(as_openai_request(large, ())))["messages"]
    assert picture["content"][0]["image_url"]["url"] == "data:image/jpeg;base64,/9j/" + "A" * 99999
    assert json.loads(calling["tool_calls"][0]["function"]["arguments"]) == {"text": LONG}


@pytest.mark.parametrize("ending", ['"', '"]', '"}]} x', '"}], oops}'])
def test_a_large_body_that_is_not_json_is_refused(ending):
    body = '{"messages": [{"content": "' + "a" * 99999 + ending
    with pytest.raises(InvalidRequest, match="not valid JSON"):
        read_request(FORMATS["/v1/chat/completions"], "", [], body.encode())


@pytest.mark.parametrize(("text", "result"), [(PROSE, "served"), (PROSE + FLOOD, "cut")], ids=["good", "garbage"])
def test_a_large_whole_reply_is_judged(text, result):
    choice = {"logprobs": {"content": [{"token": "a", "logprob": -1}] * 50_000}, "message": {"content": text}}
    reply = [WHOLE, dump({"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 2}})]
    played = play(chat.request(logprobs=True), reply, reply, backends=1)
    assert played.outcome.result == result and (played.body == reply[1]) == (result == "served")


def test_an_invalid_byte_in_a_large_reply_is_no_failure():
    body = dump({"padding": "x" * 2_000_000, "choices": [{"message": {"content": PROSE + "#"}}]}).replace(b"#", b"\xff")
    assert play(chat.request(), [WHOLE, body]).body == body
