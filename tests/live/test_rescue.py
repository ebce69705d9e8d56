import asyncio
import json
import time
import urllib.request

import openai
import pytest

from garblegate.engines.reference import choose_reference
from tests.support import chat
from tests.support.runtimes import garblegate_serve, llama_server
from tests.support.servers import proxy

QUESTION = chat.request("What is the capital of France?", temperature=0, extra_body={"cache_prompt": False})


def ask(url, stream, **fields):
    with openai.OpenAI(base_url=url + "/v1", api_key="none") as client:
        reply = client.chat.completions.create(**QUESTION | fields, stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content


def is_busy(url):
    with urllib.request.urlopen(url + "/slots") as response:
        return any(slot["is_processing"] for slot in json.load(response))


@pytest.mark.parametrize("stream", [True, False])
def test_the_client_gets_only_the_healthy_answer(nan_llama, healthy_llama, stream):
    with garblegate_serve("--upstream", nan_llama, "--fallback", healthy_llama) as url:
        answer = ask(url, stream)
        deadline = time.monotonic() + 2  # left alone, the flood would fill the window for over a minute
        while is_busy(nan_llama):
            assert time.monotonic() < deadline
    assert "Paris" in answer and answer == ask(healthy_llama, stream)


@pytest.mark.parametrize("stream", [True, False])
def test_with_no_fallback_the_client_raises(nan_llama, stream):
    with garblegate_serve("--upstream", nan_llama) as url, pytest.raises(openai.APIStatusError) as raised:
        ask(url, stream)
    assert raised.value.type == "garbled_output" and raised.value.code in ("repetition_loop", "near_loop")
    assert raised.value.response.request.headers["x-stainless-retry-count"] == "0"


@pytest.mark.parametrize("fault", ["row_split", "bad_quant", "no_attention", "vocab_shift"])
async def test_each_fault_is_cut_and_rescued(fault, healthy_llama):
    fields = {"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 60}
    reference, outcomes = choose_reference(True), []
    assert reference.load()
    with llama_server(fault) as broken:
        async with proxy(broken, healthy_llama, reference=True, outcomes=outcomes) as url:
            answer = await asyncio.to_thread(ask, url, stream=True, **fields)
    assert answer == ask(healthy_llama, stream=True, **fields)
    assert [attempt.outcome for attempt in outcomes[0].attempts] == ["cut", "served"]


async def test_text_that_llama_server_withholds_after_an_invalid_byte_is_cut(healthy_llama):
    outcomes = []
    with llama_server("bad_quant", "--ignore-eos") as broken:
        async with proxy(broken, healthy_llama, outcomes=outcomes) as url:
            assert "Paris" in await asyncio.to_thread(ask, url, stream=True)
    assert [attempt.reason for attempt in outcomes[0].attempts] == ["withheld_output", ""]
