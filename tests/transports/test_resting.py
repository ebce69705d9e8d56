import asyncio

import aiohttp
import pytest
import uvloop
from aiohttp import web

from garblegate.transports.resting import Resting
from tests.support.servers import mock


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
