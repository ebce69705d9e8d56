"""A client that sends a failed request again is given an error that it does not retry."""

import aiohttp
import pytest

from tests.support import chat
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE

CHAT = "/v1/chat/completions"


async def test_the_second_error_is_final_and_the_request_is_still_tried(http):
    backend, request = Streaming(chat.stream(FLOOD)), chat.request(stream=True)
    reordered = dict(reversed(request.items()))
    async with mock(backend) as upstream, proxy(upstream) as url:
        replies = [await http.post(url + CHAT, json=one) for one in (request, reordered, chat.request("Who?"))]
        assert [reply.status for reply in replies] == [502, 400, 502]
        assert (await replies[1].json())["error"]["type"] == "garbled_output"
        backend.frames = chat.stream(PROSE)
        assert (await http.post(url + CHAT, json=request)).status == 200
        backend.frames = chat.stream(FLOOD)
        assert (await http.post(url + CHAT, json=request)).status == 502


async def test_after_two_errors_in_mid_stream_the_third_sending_generates_nothing(http):
    backend, request = Streaming(chat.stream(PROSE + FLOOD)), chat.request(stream=True)
    async with mock(backend) as upstream, proxy(upstream) as url:
        for _ in range(2):
            with pytest.raises(aiohttp.ClientPayloadError):
                await (await http.post(url + CHAT, json=request)).read()
        generations = len(backend.requests)
        third = await http.post(url + CHAT, json=request)
        assert (third.status, len(backend.requests)) == (400, generations) and "cut it" in await third.text()
        assert (await http.post(url + CHAT, json=request)).status == 200
