import asyncio
import json

import httpx
import pytest
from aiohttp import web

from tests.live import clients
from tests.live.test_drop_in import Pairing
from tests.support import chat
from tests.support.runtimes import llama_cpp_python_server, llama_server
from tests.support.servers import mock, proxy

CHAT = "/v1/chat/completions"


def breaking(url, after):
    """The runtime at `url`, behind a network that drops each stream after so many events."""

    async def relay(request):
        body = await request.read()
        async with httpx.AsyncClient(timeout=120) as client:
            reply = await client.request(request.method, url + request.path, content=body)
        events = reply.content.split(b"\n\n")
        body = b"\n\n".join([*events[:after], b""]) if len(events) > after else reply.content
        return web.Response(
            status=reply.status_code, body=body, headers={"Content-Type": reply.headers["content-type"]}
        )

    return mock(relay)


def count_tokens(url, text):
    return len(httpx.post(url + "/tokenize", json={"content": text}).json()["tokens"])


async def test_no_fallback_serves_a_key_that_llama_server_refuses(http, ollama_url):
    async def status(key, path=CHAT, **fields):
        request = chat.request(max_tokens=4, stream=False, options={"num_predict": 4}, **fields)
        return (await http.post(url + path, json=request, headers={"Authorization": f"Bearer {key}"})).status

    with llama_server(None, "--api-key", "right") as locked:
        async with proxy(locked, {"url": ollama_url, "api_key": "the operator's", "models": {"*": "healthy"}}) as url:
            assert [await status(key, "/api/chat", foo=1) for key in ("wrong", "right")] == [401, 200]
            locked.process.kill()
            assert [await status(key) for key in ("wrong", "right")] == [502, 200]


@pytest.mark.parametrize("path", ["/completion", "/v1/completions"])
async def test_json_that_broke_off_is_not_continued(healthy_llama, path):
    schema = {"type": "object", "properties": {"story": {"type": "string", "minLength": 200}}, "required": ["story"]}
    request = {
        "prompt": "A story of the sea:",
        "json_schema": schema,
        "max_tokens": 80,
        "temperature": 0,
        "stream": True,
    }
    async with (
        breaking(healthy_llama, 30) as first,
        proxy(first, healthy_llama, outcomes=(outcomes := [])) as url,
        httpx.AsyncClient(timeout=120) as client,
    ):
        with pytest.raises(httpx.RemoteProtocolError):
            await client.post(url + path, json=request)
    assert [attempt.outcome for attempt in outcomes[0].attempts] == ["failed"]


async def test_llama_cpp_pythons_server_keeps_to_the_limit_as_a_fallback(http, nan_llama):
    with llama_cpp_python_server() as fallback:
        async with proxy(nan_llama, fallback) as url:
            reply = await (await http.post(url + CHAT, json=chat.request(max_completion_tokens=5))).json()
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (5, "length")


async def test_a_continued_chinese_answer_keeps_to_its_limit_and_is_billed_in_tokens(http, healthy_llama):
    sentence = "阳光由各种颜色的光组成。穿过大气层时，波长较短的蓝光更容易被空气分子散射，所以我们看到的天空是蓝色的。"
    request = {"prompt": f"{sentence}\n{sentence}\n阳光", "max_tokens": 56, "temperature": 0, "stream": True}
    async with breaking(healthy_llama, 18) as first, proxy(first, healthy_llama, outcomes=(outcomes := [])) as url:
        documents = chat.documents(await (await http.post(url + "/v1/completions", json=request)).read())
    delivered = count_tokens(healthy_llama, "".join(document["choices"][0]["text"] for document in documents))
    assert outcomes[0].result == "rescued" and documents[-1]["usage"]["completion_tokens"] == 56
    assert 54 <= delivered <= 56  # the limit can fall inside a character, which is then not sent


async def test_a_break_in_the_reasoning_does_not_raise_the_limit(http, thinking_llama):
    request = chat.request(max_tokens=100, temperature=0, stream=True, ignore_eos=True)
    async with breaking(thinking_llama, 60) as first, proxy(first, thinking_llama, outcomes=(outcomes := [])) as url:
        body = await (await http.post(url + CHAT, json=request)).read()
    delivered = count_tokens(thinking_llama, chat.shown(body, "reasoning_content") + chat.shown(body))
    assert outcomes[0].result == "rescued" and 90 <= delivered <= 101  # a seam can split a token in two


@pytest.mark.parametrize("client", [clients.chat, clients.completions], ids=lambda client: client.__name__)
@pytest.mark.parametrize("server", ["healthy_llama", "ollama_url"])
async def test_a_stop_sequence_ends_a_whole_reply_as_it_does_directly(request, server, client):
    url = request.getfixturevalue(server)
    pairing = Pairing(client, {"url": url}, {}, {})
    direct = pairing.direct(False, stop=[" the ", "."])
    assert '"stop"' in json.dumps(direct) and await pairing.ask(url, stream=False, stop=[" the ", "."]) == direct


async def test_reasoning_is_put_together_as_it_comes_directly(thinking_llama):
    pairing = Pairing(clients.chat, {"url": thinking_llama}, {}, {})
    direct = await asyncio.to_thread(pairing.direct, False)
    assert direct[0]["choices"][0]["message"]["reasoning_content"]
    assert await pairing.ask(thinking_llama, stream=False) == direct
