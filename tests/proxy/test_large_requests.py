import asyncio
import gzip
import hashlib
import json
import tracemalloc
from dataclasses import replace

import pytest
from aiohttp import web

from garblegate.detectors.hooks import Plugins
from garblegate.proxy.inflation import zstd
from garblegate.proxy.server import serving
from garblegate.settings.assembly import assemble
from garblegate.settings.schema import Settings
from garblegate.settings.upstreams import open_upstreams
from tests.support import chat
from tests.support.judging import detector
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import PROSE

CHAT = "/v1/chat/completions"
SIZE = 8 << 20
WIDE = "😀" + PROSE
LARGE = {
    "one text with an emoji": lambda: chat.request(WIDE * (SIZE // len(WIDE))),
    "many such texts": lambda: chat.request(messages=[{"role": "user", "content": WIDE * 4}] * (SIZE // len(WIDE * 4))),
    "numbers": lambda: chat.request(tokens=[1000] * (SIZE // 6)),
    "many fields": lambda: chat.request(**{f"field {number}": [WIDE] * 200 for number in range(150)}),
}


async def discarding(request):
    """A back end that keeps nothing of a request."""
    if request.method == "GET":
        return web.Response(status=404)
    digest = hashlib.sha256()
    async for data in request.content.iter_any():
        digest.update(data)
    headers = {"Content-Type": "text/event-stream", "X-Digest": digest.hexdigest()}
    return web.Response(body=b"".join(chat.stream(PROSE)), headers=headers)


@pytest.mark.parametrize("models", [{}, {"m": "other"}], ids=["as it came", "rewritten"])
@pytest.mark.parametrize("make", LARGE.values(), ids=LARGE)
async def test_a_request_holds_at_most_three_times_its_size(http, make, models):
    body = json.dumps({**make(), "stream": True}, ensure_ascii=False, separators=(",", ":")).encode()
    compressed = gzip.compress(body, 1)
    async with mock(discarding) as upstream, proxy({"url": upstream, "models": models}) as url:
        tracemalloc.start()
        response = await http.post(url + CHAT, data=compressed, headers={"Content-Encoding": "gzip"})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    expected = body.replace(b'"m"', b'"other"', 1) if models else body
    assert response.headers["X-Digest"] == hashlib.sha256(expected).hexdigest()
    assert peak < 3 * len(body)


@pytest.mark.parametrize("item", [b"[],", b"1,"])
async def test_a_request_of_millions_of_values_is_refused(http, item):
    body = gzip.compress(b'{"messages": [' + item * 5_000_000 + b"1]}", 1)
    async with mock(discarding) as upstream, proxy(upstream) as url:
        response = await http.post(url + CHAT, data=body, headers={"Content-Encoding": "gzip"})
        assert (response.status, (await response.json())["error"]["code"]) == (413, "request_too_large")


async def test_past_the_total_in_flight_large_requests_are_told_to_retry_and_small_ones_are_served(http):
    release, arrived = asyncio.Event(), asyncio.Semaphore(0)

    async def slow(request):
        if (request.content_length or 0) > 1 << 20:
            arrived.release()
            await release.wait()
        return await discarding(request)

    body = gzip.compress(json.dumps(chat.request(stream=True)).encode() + b" " * (100 << 20), 1)
    async with mock(slow) as upstream, proxy(upstream) as url:

        def post():
            return http.post(url + CHAT, data=body, headers={"Content-Encoding": "gzip"})

        held = [asyncio.ensure_future(post()) for _ in range(3)]
        for _ in held:
            await arrived.acquire()
        refused = await asyncio.wait_for(post(), 20)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert (await refused.json())["error"]["code"] == "overloaded"
        assert (await http.post(url + CHAT, json=chat.request())).status == 200
        release.set()
        assert [response.status for response in await asyncio.gather(*held)] == [200] * 3
        assert (await post()).status == 200


@pytest.mark.parametrize(
    "message",
    [
        {"content": PROSE * 100},
        {
            "tool_calls": [
                {"id": str(n), "function": {"name": "save", "arguments": f'{{"n": {n}}}'}} for n in range(400)
            ]
        },
    ],
    ids=["a long text", "many tool calls"],
)
async def test_others_get_turns_while_a_whole_reply_is_judged(http, monkeypatch, message):
    monkeypatch.setattr("garblegate.transports.asynchronous.LONGEST_TURN", 0)
    blocks_in_each_turn = [0]

    def count(text):
        blocks_in_each_turn[-1] += 1

    async def take_turns():
        while True:
            blocks_in_each_turn.append(0)
            await asyncio.sleep(0)

    async with mock(
        Streaming([json.dumps({"choices": [{"message": message}]}).encode()], content_type="application/json")
    ) as upstream:
        settings = Settings(server={"port": 0}, backends=[{"url": upstream}], detectors={"reference": False})
        assembly = assemble(settings)
        assembly = replace(assembly, policy=replace(assembly.policy, plugins=Plugins([detector(count)])))
        async with serving(assembly, open_upstreams(settings)) as server:
            other = asyncio.create_task(take_turns())
            assert (await http.post(server.url + CHAT, json=chat.request())).status == 200
            other.cancel()
    assert sum(blocks_in_each_turn) >= 400 and max(blocks_in_each_turn) <= 4


async def test_a_mistake_deep_in_a_large_request_gets_a_clear_error(http):
    body = json.dumps(chat.request(tools=[{"description": PROSE}] * 500)).replace('"tools": [', '"tools": [oops, ')
    async with mock(discarding) as upstream, proxy({"url": upstream, "runtime": "ollama"}) as url:
        response = await http.post(url + CHAT, data=body)
        assert (response.status, (await response.json())["error"]["code"]) == (400, "invalid_json")


@pytest.mark.parametrize("mode", ["guard", "off"])
async def test_a_zstd_body_is_read_within_the_same_limit(http, mode):
    body = json.dumps(chat.request(PROSE * 4000, stream=True)).encode()
    async with mock(discarding) as upstream, proxy(upstream, mode=mode) as url:
        sent = zstd.compress(body), body[:99], zstd.compress(b" " * (129 << 20))
        good, *bad = [await http.post(url + CHAT, data=data, headers={"Content-Encoding": "zstd"}) for data in sent]
    assert good.headers["X-Digest"] == hashlib.sha256(body).hexdigest() and [one.status for one in bad] == [400, 413]
