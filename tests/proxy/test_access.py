import asyncio
import gzip
import json
import tracemalloc

import pytest
from aiohttp import web
from yarl import URL

from garblegate.proxy.body import LARGEST_REQUEST
from garblegate.wire.framing import LARGEST_FRAME
from tests.support import chat
from tests.support.scripted import play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE

CHAT = "/v1/chat/completions"
PAGE = {"Origin": "https://page.example"}


async def echo(request):
    return web.json_response({"path": request.raw_path, **request.headers})


async def raw(url, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(url).port)
    writer.write(request)
    reply = await reader.read(4096)
    writer.close()
    return reply


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("rebound.example", 403),
        ("127.0.0.1.example", 403),
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("llm.example", 200),
    ],
)
async def test_a_host_name_that_could_be_rebound_is_refused(http, host, status):
    async with mock(echo) as upstream, proxy(upstream, server={"allowed_hosts": ["llm.example"]}) as url:
        assert (await http.get(url, headers={"Host": host})).status == status


async def test_the_runtime_sees_a_foreign_origin_as_it_is_and_ours_as_its_own(http):
    async with mock(echo) as upstream, proxy(upstream) as url:
        assert (await (await http.get(url, headers=PAGE)).json())["Origin"] == PAGE["Origin"]
        assert (await (await http.get(url, headers={"Origin": url})).json())["Origin"] == upstream


@pytest.mark.parametrize(
    ("headers", "lent"),
    [({}, True), (PAGE, False), ({"Sec-Fetch-Site": "cross-site"}, False), ({"Origin": "https://ours.example"}, True)],
)
async def test_a_foreign_page_cannot_borrow_credentials(http, headers, lent):
    async with (
        mock(echo) as upstream,
        proxy({"url": upstream, "api_key": "secret"}, server={"allowed_origins": ["https://ours.example"]}) as url,
    ):
        assert ("secret" in await (await http.get(url, headers=headers)).text()) == lent


@pytest.mark.parametrize(("allowed", "status"), [("*", 200), ("https://other.example", 502)])
async def test_a_foreign_page_reaches_only_a_fallback_that_would_have_it(http, allowed, status):
    answer = Streaming(chat.stream(PROSE))

    async def fallback(request):
        return (
            web.Response(headers={"Access-Control-Allow-Origin": allowed})
            if request.method == "OPTIONS"
            else await answer(request)
        )

    async with mock(Streaming(chat.stream(FLOOD))) as first, mock(fallback) as second, proxy(first, second) as url:
        assert (await http.post(url + CHAT, json=chat.request(), headers=PAGE)).status == status
    assert bool(answer.requests) == (status == 200)


async def test_no_request_chooses_its_upstream():
    other = Streaming([])
    async with mock(echo) as upstream, mock(other) as elsewhere, proxy(upstream + "/root") as url:
        for target in (elsewhere + "/x", "/" + elsewhere.removeprefix("http:/"), "/../x", "/%2e%2e/x"):
            reply = await raw(url, f"POST {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            assert (b" 400 " in reply) == ("/.." in target or "%2e" in target)
    assert not other.requests


async def test_a_redirect_is_not_followed(http):
    other = Streaming([])
    async with mock(other) as elsewhere:

        async def redirect(request):
            return web.Response(status=307, headers={"Location": elsewhere})

        async with mock(redirect) as upstream, proxy(upstream) as url:
            assert (await http.post(url + CHAT, json=chat.request(), allow_redirects=False)).status == 307
    assert not other.requests


async def test_oversized_requests_are_refused_at_once_and_never_logged(caplog):
    async with mock(echo) as upstream, proxy(upstream) as url:
        start = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\n"
        assert b" 413 " in await raw(url, f"{start}Content-Length: {LARGEST_REQUEST + 1}\r\n\r\n".encode())
        assert b" 400 " in await raw(url, f"{start}Authorization: {'secret' * 9000}\r\n\r\n".encode())
    assert "secret" not in caplog.text


def test_an_endless_frame_is_a_failed_attempt():
    played = play(chat.request(), [b"data: ", *[b"x" * (1 << 20)] * (2 + (LARGEST_FRAME >> 20))])
    assert "frame of more than 64 MiB" in played.json["error"]["message"]


async def test_compressed_requests_and_replies_are_guarded(http):
    def compressing(text):
        async def handler(request):
            headers = {"Content-Encoding": "gzip", "Content-Type": "text/event-stream"}
            return web.Response(body=gzip.compress(b"".join(chat.stream(text))), headers=headers)

        return mock(handler)

    async with compressing(FLOOD) as first, compressing(PROSE) as second, proxy(first, second) as url:
        body = gzip.compress(json.dumps(chat.request(stream=True)).encode())
        response = await http.post(url + CHAT, data=body, headers={"Content-Encoding": "gzip"})
        assert await response.read() == b"".join(chat.stream(PROSE))


async def test_a_large_upload_and_download_pass_in_constant_memory(http):
    megabytes, block = 256, bytes(1 << 20)

    async def store(request):
        received = sum([len(data) async for data in request.content.iter_any()])
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(received >> 20):
            await response.write(block)
        return response

    async def upload():
        for _ in range(megabytes):
            yield block

    async with mock(store) as upstream, proxy(upstream) as url:
        tracemalloc.start()
        response = await http.post(url + "/api/blobs/sha256:0", data=upload(), expect100=True)
        size = sum([len(data) async for data in response.content.iter_any()])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert size == megabytes << 20 and peak < 32 << 20


async def test_head_and_options_pass(http):
    async def handler(request):
        return web.Response(body=b"x" * 50, headers={"Allow": request.method})

    async with mock(handler) as upstream, proxy(upstream) as url:
        for method in ("HEAD", "OPTIONS"):
            response = await http.request(method, url + CHAT)
            assert (response.headers["Allow"], response.content_length) == (method, 50)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("gpu.lan", 200),
        ("gpu.home.arpa", 200),
        ("gpu.tail1234.ts.net", 200),
        ("gpu.lan.example.com", 403),
        ("xts.net", 403),
    ],
)
async def test_the_names_of_a_home_network_are_allowed(http, host, status):
    async with mock(Streaming(chat.stream(PROSE))) as upstream, proxy(upstream) as url:
        assert (await http.post(url + CHAT, json=chat.request(), headers={"Host": host})).status == status
