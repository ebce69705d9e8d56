"""What the heaviest requests within the limits cost other requests, in delay and in memory."""

import asyncio
import gzip
import json
import time
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from benchmarks.backend import TEXT, order, passage, runtime
from benchmarks.proxies import FAST, ask, start
from benchmarks.subjects import HEADERS
from tests.support import chat
from tests.support.servers import mock

MEGABYTE = 1 << 20


def prompt(megabytes):
    return "😀" + (TEXT * (1 + megabytes * MEGABYTE // len(TEXT)))[: megabytes * 1_000_000]


def calls(count):
    arguments = [json.dumps({"row": number, "cells": ["n/a"] * 40}) for number in range(count)]
    return [{"id": str(n), "function": {"name": "save", "arguments": text}} for n, text in enumerate(arguments)]


def cases():
    """Each is how many requests go at once, their document, and the choice that answers them."""
    short = {"message": {"content": "Blue."}}
    yield "10 million empty arrays", 1, chat.request(messages=[[]] * 10_000_000), short
    yield "45,000 messages", 1, chat.request(messages=[{"role": "user", "content": [prompt(1)[:99]]}] * 45_000), short
    yield "3.9 million token numbers", 1, chat.request(tokens=[1000] * 3_900_000), short
    yield "20 prompts of 5 MB with an emoji", 20, chat.request(prompt(5)), short
    yield "4 prompts of 120 MB with an emoji", 4, chat.request(prompt(120)), short
    yield "100 tool calls after 64 kB", 1, chat.request(TEXT[:64_000]), {"message": {"tool_calls": calls(100)}}
    yield "a whole reply of 200 kB", 1, chat.request(), {"message": {"content": passage(0, 200_000)}}
    logprobs = {"content": [{"token": "a", "logprob": -1.5, "bytes": [97]}] * 1_000_000}
    yield "a reply with 48 MB of logprobs", 1, chat.request(), {**short, "logprobs": logprobs}


def peak_megabytes(subject):
    status = Path(f"/proc/{subject.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def measure(http, count, document, choice):
    body, reply = json.dumps(document, ensure_ascii=False).encode(), json.dumps({"choices": [choice]}).encode()
    compressed, size = gzip.compress(body, 1), len(body) / MEGABYTE

    async def backend(request):
        if "X-Heavy" not in request.headers or request.method != "POST":
            return await runtime(request)
        async for _ in request.content.iter_any():
            pass
        await asyncio.sleep(1)  # so that all are in flight together
        return web.Response(body=reply, content_type="application/json")

    async def send():
        headers = {**HEADERS, "Content-Encoding": "gzip", "X-Heavy": "1"}
        async with http.post(subject.url + "/v1/chat/completions", data=compressed, headers=headers) as response:
            async for _ in response.content.iter_any():
                pass
            return response.status

    async with AsyncExitStack() as stack:
        subject = await start(stack, FAST, await stack.enter_async_context(mock(backend)))
        idle, began, waits = peak_megabytes(subject), time.perf_counter(), []
        heavy = asyncio.gather(*(send() for _ in range(count)))
        while not heavy.done():
            waits.append(await ask(http, subject.url, order(0, 40)))
        statuses, seconds = sorted(set(heavy.result())), time.perf_counter() - began
        memory = f"{peak_megabytes(subject) - idle:.0f} MiB for {count * size:.0f} MiB sent"
        return f"others waited up to {max(waits) * 1e3:.0f} ms; {memory}; {statuses} in {seconds:.1f} s"


async def beside_heavy_requests(http):
    for name, *case in cases():
        yield name, await measure(http, *case)
