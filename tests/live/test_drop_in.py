"""Every format, on each runtime that speaks it, through its official client."""

import asyncio
import functools
import json
from dataclasses import dataclass

import anthropic
import ollama
import openai
import pytest

from tests.live import clients
from tests.live.clients import stable
from tests.support.servers import proxy

SHARED = [clients.chat, clients.completions, clients.responses, clients.messages]
SPOKEN = [("llama", call) for call in (*SHARED, clients.completion, clients.infill)]
SPOKEN += [("ollama", call) for call in (*SHARED, clients.ollama_chat, clients.ollama_generate)]
ERRORS = (openai.APIError, anthropic.APIError, ollama.ResponseError, RuntimeError)


@dataclass
class Pairing:
    client: object
    healthy: dict
    nan: dict
    late_nan: dict

    def collect(self, url, stream, into=None, **fields):
        documents = [] if into is None else into
        for document in self.client(url, "healthy", stream, **fields):
            documents.append(stable(document))
        return documents

    async def ask(self, *backends, stream, into=None, outcomes=None, healing=True, **fields):
        async with proxy(*backends, outcomes=outcomes, healing=healing) as url:
            return await asyncio.to_thread(self.collect, url, stream, into, **fields)

    def direct(self, stream, **fields):
        self.collect(self.healthy["url"], False, **fields)  # a prompt gives the same numbers only once it is cached
        return self.collect(self.healthy["url"], stream, **fields)


@pytest.fixture(params=SPOKEN, ids=lambda spoken: f"{spoken[0]}-{spoken[1].__name__}")
def pairing(request):
    runtime, client = request.param
    if runtime == "llama":
        return Pairing(
            client, *({"url": request.getfixturevalue(f"{name}_llama")} for name in ("healthy", "nan", "late_nan"))
        )
    url = request.getfixturevalue("ollama_url")
    return Pairing(client, *({"url": url, "models": {"*": name}} for name in ("healthy", "nan", "late_nan")))


@pytest.mark.parametrize("stream", [True, False])
async def test_a_healthy_reply_equals_the_direct_one_and_so_does_a_rescued_one(pairing, stream):
    direct = pairing.direct(stream)
    assert await pairing.ask(pairing.healthy, stream=stream) == direct
    assert await pairing.ask(pairing.nan, pairing.healthy, stream=stream) == direct


@pytest.mark.parametrize("stream", [True, False])
async def test_garbage_makes_the_client_raise_before_the_first_byte_and_not_retry(pairing, stream):
    got, outcomes = [], []
    with pytest.raises(ERRORS, match="garblegate cut it"):
        await pairing.ask(pairing.nan, stream=stream, into=got, outcomes=outcomes)
    assert not got and len(outcomes) == 1


async def test_garbage_makes_the_client_raise_in_mid_stream(pairing):
    """Healing is off, since other sampling can miss the one token that sets this fault off."""
    got, outcomes = [], []
    longer = {"max_output_tokens" if pairing.client is clients.responses else "max_tokens": 200}
    with pytest.raises(ERRORS, match="garblegate cut it"):
        await pairing.ask(pairing.late_nan, stream=True, into=got, outcomes=outcomes, healing=False, **longer)
    assert len(got) > 3 and len(outcomes) == 1


@pytest.mark.parametrize("stream", [True, False])
async def test_llama_server_answers_an_ollama_chat(ollama_url, healthy_llama, stream):
    pairing = Pairing(clients.ollama_chat, {}, {}, {})
    list(clients.chat(healthy_llama, "healthy", False))
    documents = await pairing.ask({"url": ollama_url, "models": {"*": "nan"}}, healthy_llama, stream=stream)
    (direct,) = clients.chat(healthy_llama, "healthy", False)
    assert (
        "".join(document["message"]["content"] for document in documents) == direct["choices"][0]["message"]["content"]
    )
    assert documents[-1]["done"] and documents[-1]["eval_count"] == direct["usage"]["completion_tokens"]


@pytest.mark.parametrize("fields", [{"logprobs": True, "top_logprobs": 2}, {"n": 2}], ids=str)
async def test_logprobs_and_several_choices_equal_the_direct_ones(healthy_llama, fields):
    pairing = Pairing(functools.partial(clients.chat, max_tokens=8, **fields), {"url": healthy_llama}, {}, {})
    assert pairing.direct(False) == await pairing.ask(healthy_llama, stream=False)


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Get the weather in a city", "parameters": SCHEMA}
WEATHER = [{"role": "user", "content": "What is the weather in Oslo?"}]
TOOL_CALLS = {
    clients.chat: {"messages": WEATHER, "tools": [{"type": "function", "function": FUNCTION}]},
    clients.responses: {"input": WEATHER, "tools": [{"type": "function", **FUNCTION}]},
    clients.messages: {
        "messages": WEATHER,
        "tools": [{"name": "weather", "description": FUNCTION["description"], "input_schema": SCHEMA}],
    },
}


@pytest.mark.parametrize("client", TOOL_CALLS, ids=lambda client: client.__name__)
async def test_a_tool_call_equals_the_direct_one(granite_llama, client):
    pairing = Pairing(functools.partial(client, **TOOL_CALLS[client]), {"url": granite_llama}, {}, {})
    direct = pairing.direct(False)
    assert "Oslo" in json.dumps(direct) and "weather" in json.dumps(direct)
    assert await pairing.ask(granite_llama, stream=False) == direct
    assert await pairing.ask(granite_llama, stream=True) == pairing.collect(granite_llama, True)
