import asyncio
import gzip

import aiohttp
import openai
import pytest
from aiohttp import web

from tests.support import chat
from tests.support.servers import Streaming, free_port, mock, proxy
from tests.support.texts import FLOOD, HEALTHY, PROSE

CHAT = "/v1/chat/completions"


@pytest.mark.parametrize("text", HEALTHY.values(), ids=HEALTHY)
async def test_a_good_answer_passes_byte_for_byte(http, text):
    async with mock(Streaming(chat.stream(text))) as upstream, proxy(upstream + "/v1/") as url:
        response = await http.post(url + CHAT, json=chat.request(stream=True))
        assert await response.read() == b"".join(chat.stream(text))


async def test_a_cut_stops_the_generation(http):
    bad = Streaming(chat.deltas(FLOOD), hang=True)
    async with mock(bad) as first, mock(Streaming(chat.stream(PROSE))) as second, proxy(first, second) as url:
        response = await http.post(url + CHAT, json=chat.request(stream=True))
        assert chat.shown(await response.read()) == PROSE
        await asyncio.wait_for(bad.stopped.wait(), 5)


@pytest.mark.parametrize("stream", [True, False])
async def test_a_client_that_leaves_stops_the_generation(http, stream):
    backend, outcomes = Streaming([], hang=True), []
    async with mock(backend) as upstream, proxy(upstream, outcomes=outcomes) as url:
        call = asyncio.ensure_future(http.post(url + CHAT, json=chat.request(stream=stream)))
        await backend.asked.wait()
        call.cancel()
        await asyncio.wait_for(backend.stopped.wait(), 5)
    assert [outcome.result for outcome in outcomes] == ["abandoned"]


async def test_a_refused_connection_and_a_stall_fall_back(http):
    async with (
        mock(Streaming(chat.deltas("The"), hang=True)) as stalling,
        mock(Streaming(chat.stream(PROSE))) as healthy,
        proxy(f"http://127.0.0.1:{free_port()}", stalling, healthy, stall=0.5) as url,
    ):
        response = await http.post(url + CHAT, json=chat.request())
        assert (await response.json())["choices"][0]["message"]["content"] == PROSE
        assert response.headers["x-garblegate-attempts"] == "3"


async def test_a_cut_in_mid_stream_raises_in_the_sdk_and_breaks_the_body(http):
    async with mock(Streaming(chat.stream(PROSE + FLOOD))) as upstream, proxy(upstream) as url:
        async with openai.AsyncOpenAI(base_url=url + "/v1", api_key="none") as client:
            with pytest.raises(openai.APIError) as raised:
                async for _ in await client.chat.completions.create(**chat.request(stream=True)):
                    pass
        assert raised.value.code == "repetition_loop"
        with pytest.raises(aiohttp.ClientPayloadError):
            await (await http.post(url + CHAT, json=chat.request(stream=True))).read()


@pytest.mark.parametrize("body", [b"{", b"", b"[]", b"\xff\xfe\xfa", b'{"a":' * 300 + b"1" + b"}" * 300, b"[" * 10**5])
async def test_malformed_json_fails_alone(http, body, caplog):
    async with mock(Streaming(chat.stream(PROSE))) as upstream, proxy(upstream) as url:
        response = await http.post(url + CHAT, data=body)
        assert (response.status, (await response.json())["error"]["type"]) == (400, "invalid_request_error")
        assert (await http.post(url + CHAT, json=chat.request())).status == 200
    assert not caplog.records


async def test_other_routes_pass_through_untouched(http):
    async def echo(request):
        seen = (
            f"{request.method} {request.raw_path} {request.headers['Authorization']} ".encode() + await request.read()
        )
        return web.Response(status=207, body=gzip.compress(seen), headers={"Content-Encoding": "gzip", "X-Own": "1"})

    async with mock(echo) as upstream, proxy(upstream) as url:
        response = await http.put(url + "/v1/any?q=a%26b", data=b"@" * 99, headers={"Authorization": "key"})
        assert (response.status, response.headers["X-Own"]) == (207, "1")
        assert gzip.decompress(await response.read()) == b"PUT /v1/any?q=a%26b key " + b"@" * 99


async def test_a_route_of_a_dead_back_end_gets_a_clear_error(http):
    async with proxy(f"http://127.0.0.1:{free_port()}") as url:
        response = await http.get(url + "/v1/models")
        assert response.status == 502
        assert "Connection refused" in (await response.json())["error"]["message"]
