import asyncio

import aiohttp
import pytest
import uvloop
from aiohttp import web

from garblegate.transports.resting import CAN_REST, Resting
from tests.support import chat
from tests.support.servers import mock, proxy
from tests.support.texts import OTHER_PROSE

CHAT = "/v1/chat/completions"


async def dying(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await asyncio.sleep(0.05)
    request.transport.abort()
    return response


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_a_back_end_that_has_died_is_reported_by_the_read_and_not_by_the_rest(run):
    async def rest_after_its_death():
        async with mock(dying) as url, aiohttp.ClientSession() as http, http.get(url) as response:
            resting = Resting(response)
            await asyncio.sleep(0.2)
            resting.rest(1)
            resting.wake()
            await response.read()

    with pytest.raises(aiohttp.ClientPayloadError):
        run(rest_after_its_death())


async def test_the_end_of_an_answer_does_not_wait_for_the_rest_to_be_over(http, monkeypatch):
    rests, has_started = [], asyncio.Event()

    def rest_for_ever(self, _, rest=Resting.rest):
        rests.append(self)
        rest(self, 3600)

    async def backend(request):
        if request.method == "GET" or not request.body_exists:
            return web.Response(status=404)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        if not has_started.is_set():
            has_started.set()
            await asyncio.Event().wait()
        for frame in chat.stream(OTHER_PROSE):
            await asyncio.sleep(0.01)
            await response.write(frame)
        return response

    monkeypatch.setattr(Resting, "rest", rest_for_ever)
    async with mock(backend) as upstream, proxy(upstream) as url:
        other = asyncio.ensure_future(http.post(url + CHAT, json=chat.request(stream=True)))
        await has_started.wait()
        async with asyncio.timeout(30), http.post(url + CHAT, json=chat.request(stream=True)) as reply:
            assert chat.shown(await reply.read()) == OTHER_PROSE
        other.cancel()
    assert rests or not CAN_REST
