"""What an appeal, healing, a tool call and routing cost, against a plain answer, from a mock with no delay."""

import asyncio
import json
import time
from contextlib import AsyncExitStack

import httpx
from aiohttp import web

import garblegate
from benchmarks.backend import TEXT, passage
from benchmarks.proxies import FAST, start
from tests.support import chat
from tests.support.servers import mock
from tests.support.tools import with_tools

SIZES = {"small": (200, 1000), "large": (400_000, 20_000)}  # characters of the prompt, and of the answer
ROUNDS = 5
ATTEMPTS = {"appeal": "2", "healing": "3"}


def frames_for(feature, length, is_healing):
    text = passage(1, length)
    if feature == "tool call":
        return [*chat.call_deltas(json.dumps({"text": text})), *chat.ending("tool_calls")]
    if feature == "appeal":
        return chat.stream("approved\n" * 40 + text)
    return chat.stream(" and so" * 400 if feature == "healing" and not is_healing else text)


def backend(model):
    made = {}

    async def answer(request):
        if request.method == "GET":
            return web.json_response({"data": [{"id": model}]})
        body = await request.content.read()
        if b"capital of France" in body[-4096:] or not body:
            return web.json_response({"choices": [{"message": {"content": "Paris"}}]})
        key = request.headers.get("User-Agent", ""), b"frequency_penalty" in body[-4096:]
        feature, _, length = key[0].partition("/")
        if key not in made:
            made[key] = b"".join(
                frames_for(feature, int(length) if length.isdecimal() and " " not in length else 40, key[1])
            )
        return web.Response(body=made[key], content_type="text/event-stream")

    return answer


def milliseconds(client, url, feature, prompt_length, length):
    """Half of a large prompt is an agent's system prompt, and half its history of calls."""
    history = [("save", json.dumps({"n": n}), passage(n, 1000)) for n in range(prompt_length // 2000)]
    request = {"model": "other" if feature == "routing" else "m", "stream": True}
    request |= with_tools("chat", "Go on.", ["save"], history)
    request["messages"].insert(0, {"role": "system", "content": (TEXT * 4)[: prompt_length // 2]})
    body, times = json.dumps(request), []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        reply = client.post(url + "/v1/chat/completions", content=body, headers={"User-Agent": f"{feature}/{length}"})
        times.append(time.perf_counter() - began)
        assert reply.raise_for_status().headers["x-garblegate-attempts"] == ATTEMPTS.get(feature, "1"), feature
    return 1e3 * min(times)


async def through_each_interface(http):
    async with AsyncExitStack() as stack:
        first, second = [await stack.enter_async_context(mock(backend(model))) for model in ("m", "other")]
        proxy = await start(stack, f"{FAST} --fallback {second}", first)
        alone = await start(stack, FAST, first)
        plain, protected = httpx.Client(), garblegate.protect(httpx.Client(), reference=False)
        for size, lengths in SIZES.items():
            for feature in ("plain", "appeal", "healing", "tool call", "routing"):
                url = (proxy if feature == "routing" else alone).url
                figures = f"proxy {await asyncio.to_thread(milliseconds, plain, url, feature, *lengths):.1f} ms"
                if feature != "routing":
                    figures += f", SDK {await asyncio.to_thread(milliseconds, protected, first, feature, *lengths):.1f}"
                yield f"{feature}, {size}", figures
