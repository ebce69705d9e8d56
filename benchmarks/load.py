"""Whether garbage that only the reference model catches is still caught beside many healthy streams."""

import asyncio
import itertools
import json
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks.backend import order, runtime
from benchmarks.proxies import DEFAULT, LENGTH, PACE, ask, start
from benchmarks.subjects import HEADERS
from garblegate import Guard
from garblegate.evaluation.replay import replay
from garblegate.evaluation.rows import read_rows
from tests.support import chat
from tests.support.servers import mock

SAMPLES = Path(__file__).parent.parent / "tests/samples"
HEALTHY_STREAMS = (8, 64, 256)
GARBAGE_AT_ONCE, GARBAGE_ANSWERS = 4, 40


def needing_the_model():
    rows = [row for name in ("injected", "reported") for row in read_rows(SAMPLES / f"{name}.jsonl")]
    missed = [row for row in rows if not replay(row, Guard(row.prompt, reference=False)).cut]
    return [row for row in missed if replay(row, Guard(row.prompt)).cut]


async def detection_under_load(http):
    rows = await asyncio.to_thread(needing_the_model)

    async def backend(request):
        if not request.query:
            return await runtime(request)
        row, response = (
            rows[int(request.query["row"])],
            web.StreamResponse(headers={"Content-Type": "text/event-stream"}),
        )
        if not json.loads(await request.read())["stream"]:
            return web.json_response({}, status=500)  # the appeal's question
        with suppress(ConnectionError):
            await response.prepare(request)
            for frame in chat.stream(row.text, row.finish):
                await response.write(frame)
                await asyncio.sleep(PACE)
        return response

    async def is_served(url, number):
        request = chat.request(rows[number % len(rows)].prompt, stream=True, seed=number)
        with suppress(aiohttp.ClientPayloadError):
            async with http.post(
                f"{url}/v1/chat/completions?row={number % len(rows)}", json=request, headers=HEADERS
            ) as reply:
                return (await reply.read()).endswith(chat.DONE)
        return False

    async with AsyncExitStack() as stack:
        url = (await start(stack, DEFAULT, await stack.enter_async_context(mock(backend)))).url
        for streams in HEALTHY_STREAMS:
            numbers, served, seconds = iter(range(GARBAGE_ANSWERS)), [], []

            async def healthy(first, streams=streams, seconds=seconds):
                await asyncio.sleep(LENGTH / 4 * PACE * first / streams)
                for number in itertools.count(first):
                    seconds.append(await ask(http, url, order(number, LENGTH, PACE)))

            async def garbage(numbers=numbers, served=served):
                for number in numbers:
                    served.append(await is_served(url, number))

            load = [asyncio.create_task(healthy(first)) for first in range(streams)]
            await asyncio.sleep(LENGTH / 4 * PACE)
            await asyncio.gather(*(garbage() for _ in range(GARBAGE_AT_ONCE)))
            for task in load:
                task.cancel()
            took = f"{sorted(seconds)[len(seconds) // 2]:.1f} s at the median and {max(seconds):.1f} at most"
            yield (
                f"Beside {streams} healthy streams",
                f"{sum(served)} of {len(served)} served; healthy ones took {took}",
            )
    yield "", f"{len(rows)} different texts"
