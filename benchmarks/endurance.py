"""Tries to break the proxy, with default settings, on loopback. Seeded, and bounded in count and time.

python -m benchmarks.endurance [STREAMS [REQUESTS]]
"""

import asyncio
import itertools
import json
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from benchmarks.backend import passage
from garblegate.evaluation.rows import read_rows
from tests.support import chat
from tests.support.runtimes import garblegate_serve
from tests.support.servers import free_port

SAMPLES = Path(__file__).parent.parent / "tests/samples"
SALADS = [row for row in read_rows(SAMPLES / "injected.jsonl") if row.kind != "nan"]
BEHAVIOURS = {"well": 62, "call": 8, "flood": 4, "late loop": 4, "salad": 4}
BEHAVIOURS |= {"die": 4, "half a frame": 4, "500": 4, "stall": 1}
CLIENTS = {"streams": 55, "waits": 30, "leaves": 10, "reads slowly": 5}
STALL = 4  # seconds, in place of the default 120, which is the one setting that is changed
LONGEST_REQUEST = 180
MOST_SALAD_SERVED = 0.01  # of that which was sent
KEPT = 140  # MiB above the idle memory. Python and the reference model keep buffers for reuse


def answer_to(number):
    return f"Answer {number}. {passage(number, 40 + number % 200)}"


def garbage_for(number):
    salad = SALADS[number % len(SALADS)].text
    return {"flood": "@" * 600, "late loop": answer_to(number) + " and so" * 150, "salad": salad}


def behaviour_of(number, backend):
    return random.Random(f"{number} {backend}").choices(list(BEHAVIOURS), list(BEHAVIOURS.values()))[0]


class Backend:
    def __init__(self, name):
        self.name, self.port, self.runner = name, free_port(), None
        self.salads = 0

    async def up(self):
        self.runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.2)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port, backlog=4096).start()

    async def down(self):
        for connection in self.runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await self.runner.cleanup()

    async def handle(self, request):
        if request.path == "/v1/models":
            return web.json_response({"data": [{"id": "m"}, {"id": self.name}]})
        if request.path != "/v1/chat/completions":
            return web.Response(status=404)
        if not request.body_exists:
            return web.json_response({"error": "The body is empty."}, status=400)
        asked = await request.json()
        if "France" in asked["messages"][-1]["content"] or "user" not in asked:  # a question with a known answer
            is_corrupt = "user" in asked and behaviour_of(int(asked["user"]), self.name) in ("flood", "salad")
            return web.json_response(
                {"choices": [{"message": {"content": "@" * 10 if is_corrupt else "Paris, Rome."}}]}
            )
        number = int(asked["user"])
        behaviour, garbage = behaviour_of(number, self.name), garbage_for(number)
        if behaviour == "500":
            return web.json_response({"error": "out of memory"}, status=500)
        if behaviour == "late loop" and "frequency_penalty" in asked:  # it is being healed
            behaviour = "well"
        self.salads += behaviour == "salad"
        frames = chat.stream(garbage.get(behaviour, answer_to(number)), "length" if behaviour in garbage else "stop")
        if behaviour == "call":
            frames = [*chat.call_deltas(json.dumps({"text": answer_to(number)})), *chat.ending("tool_calls")]
        if behaviour in ("die", "half a frame", "stall"):
            frames = [*frames[: len(frames) // 2], frames[1][:30] * (behaviour == "half a frame")]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for start in range(0, len(frames), 16):
                await response.write(b"".join(frames[start : start + 16]))
                await asyncio.sleep(0.02)
            if behaviour == "stall":
                await asyncio.sleep(LONGEST_REQUEST)
            if behaviour == "die":
                request.transport.abort()
        return response


async def ask(http, url, number):
    client = random.Random(number).choices(list(CLIENTS), list(CLIENTS.values()))[0]
    request = chat.request(f"Tell me more, {'please ' * (number % 7)}.", user=str(number), stream=client != "waits")
    request["model"] = "second" if number % 5 == 0 else "m"
    body, broken = b"", False
    async with http.post(url + "/v1/chat/completions", json=request) as response:
        try:
            async for data in response.content.iter_any():
                body += data
                if client == "leaves":
                    response.close()
                    return "left"
                await asyncio.sleep(0.1 * (client == "reads slowly"))
        except aiohttp.ClientPayloadError:
            body, broken = body + b"".join(response.content._buffer), True  # aiohttp raises ahead of what is unread
    return ending_of(number, response.status, body, request["stream"], broken)


def arguments_in(body, streamed):
    choices = [
        one for document in (chat.documents(body) if streamed else [json.loads(body)]) for one in document["choices"]
    ]
    calls = [call for one in choices for call in (one.get("delta") or one.get("message") or {}).get("tool_calls", ())]
    return "".join(call["function"]["arguments"] for call in calls)


def ending_of(number, status, body, streamed, broken):
    """A word for each allowed way to end, and a sentence that starts with VIOLATION for any other."""
    if status != 200:
        return "error" if status >= 500 and "error" in json.loads(body) else f"VIOLATION: HTTP {status}"
    text = chat.shown(body) if streamed else json.loads(body)["choices"][0]["message"]["content"]
    if broken:
        if not any(own.startswith(text) for own in garbage_for(number).values()):
            return "VIOLATION: another's text came before an error"
        has_error = any("error" in document for document in chat.documents(body)[-1:])
        return "error" if has_error else f"VIOLATION: stream {number} broke with no error event, after {body[-200:]!r}"
    if streamed and not body.endswith(chat.DONE):
        return "VIOLATION: a stream ended cleanly, without its end"
    if not text and (arguments := arguments_in(body, streamed)):
        text = json.loads(arguments)["text"]
    if text == garbage_for(number)["salad"]:
        return "salad passed"
    return "answered" if text == answer_to(number) else f"VIOLATION: the wrong text passed, {text[-40:]!r}"


async def endure(streams, requests):
    backends, endings, numbers = [Backend("first"), Backend("second")], Counter(), iter(range(requests))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "settings.toml").write_text(f"[policy]\nstall = {STALL}")
        for backend in backends:
            await backend.up()
            stack.push_async_callback(backend.down)
        first, second = (f"http://127.0.0.1:{backend.port}" for backend in backends)
        options = ["--upstream", first, "--fallback", second]
        options += ["--config", folder / "settings.toml", "--outcome-log", folder / "log"]
        url = stack.enter_context(garblegate_serve(*options))
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        http = await stack.enter_async_context(
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(LONGEST_REQUEST))
        )

        async def state():
            return await (await http.get(url + "/garblegate/state")).json()

        async def footprint():
            """The least of several looks: a leak stays, while a health check comes and goes."""
            process, sockets, tasks = psutil.Process(url.process.pid), [], []
            for _ in range(3 * STALL):
                await asyncio.sleep(1)
                tasks.append((await state())["tasks"])
                sockets.append(len(process.net_connections()))
            return {"sockets": min(sockets), "tasks": min(tasks), "megabytes": process.memory_info().rss >> 20}

        async def work(count):
            for _, number in zip(range(count), numbers, strict=False):
                try:
                    endings[await ask(http, url, number)] += 1
                except Exception as error:
                    endings[f"VIOLATION: {type(error).__name__}"] += 1

        async def outages_during(load):
            for backend in itertools.cycle(backends):
                await asyncio.wait([load], timeout=5)
                if load.done():
                    break
                await backend.down()
                await asyncio.sleep(1)
                await backend.up()
            await load

        while (await state())["reference"] == "loading":  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        idle = await footprint()
        await asyncio.gather(*(work(max(requests // streams // 5, 1)) for _ in range(streams)))
        warm, began = await footprint(), time.monotonic()
        await outages_during(asyncio.gather(*(work(requests) for _ in range(streams))))
        seconds, after = time.monotonic() - began, await footprint()
        records = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
        url.log.seek(0)
        _, *tracebacks = url.log.read().decode().split("Traceback (most recent call last)")
    violations = {ending: count for ending, count in endings.items() if ending.startswith("VIOLATION")}
    violations |= {name: after[name] for name in ("sockets", "tasks") if after[name] > idle[name]}
    if after["megabytes"] > min(idle["megabytes"] + KEPT, 1.1 * warm["megabytes"]):
        violations["megabytes"] = after["megabytes"]
    salads = sum(backend.salads for backend in backends)
    if endings["salad passed"] > MOST_SALAD_SERVED * salads:
        violations["salad passed"] = endings["salad passed"]
    if tracebacks:
        violations["the first traceback in the log"] = tracebacks[0][:4000]
    if len(records) != requests:
        violations["outcome records"] = len(records)
    degraded = sum(record["degraded"] for record in records) / len(records)
    return {
        "endings": dict(endings),
        "salads sent": salads,
        "degraded": degraded,
        "seconds": seconds,
        "idle": idle,
        "warm": warm,
        "after": after,
        "violations": violations,
    }


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    streams, requests = map(int, [*sys.argv[1:], *["1000", "50000"][len(sys.argv) - 1 :]])
    report = asyncio.run(endure(streams, requests))
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["violations"]))
