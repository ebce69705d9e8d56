"""A mock runtime that streams real text, which no detector was tuned on: Python's language reference."""

import asyncio
import functools
import json
import re
from contextlib import suppress
from pydoc_data.topics import topics

from aiohttp import web

from tests.support.formats import DIALECTS

PARAGRAPHS = [" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n")]
TEXT = "\n\n".join(
    dict.fromkeys(part for part in PARAGRAPHS if len(part) > 150 and not re.search("[-=*+]{4}|::=", part))
)
BY_PATH = {dialect.path: dialect for dialect in DIALECTS.values()}
AS_OLLAMA = "/ollama"  # under this root it is recognised as Ollama


def passage(number, length):
    start = TEXT.index("\n\n", number * 4099 % (len(TEXT) - 5000)) + 2
    return (TEXT[start:] + ("\n\n" + TEXT) * (length // len(TEXT) + 1))[:length]


def order(number, length, pace=0.0):
    """What to put in a request's `model`, which every proxy passes on."""
    return f"{number % 64}-{length}-{pace}"


@functools.lru_cache(256)
def frames_of(path, number, length):
    return BY_PATH[path].stream(passage(number, length))


async def runtime(request):
    path = request.path.removeprefix(AS_OLLAMA)
    if request.path == AS_OLLAMA + "/api/version":
        return web.json_response({"version": "0"})
    if request.method != "POST" or path not in BY_PATH:
        return web.json_response({}, status=404)
    asked = json.loads(await request.content.read())
    number, length, pace = asked["model"].split("-")
    response = web.StreamResponse(headers=dict(BY_PATH[path].head.headers))
    frames = frames_of(path, int(number), int(length))
    if not float(pace):
        frames = [b"".join(frames[start : start + 256]) for start in range(0, len(frames), 256)]
    with suppress(ConnectionError):  # the load is cancelled when a measurement ends
        await response.prepare(request)
        for frame in frames:
            await response.write(frame)
            if float(pace):
                await asyncio.sleep(float(pace))
    return response
