"""garblegate's proxy beside a bare aiohttp relay, nginx and LiteLLM."""

import asyncio
import json
import random
import time
from contextlib import AsyncExitStack
from statistics import fmean, median

from benchmarks.backend import AS_OLLAMA, TEXT, order
from benchmarks.subjects import HEADERS, available, started, wait_for_the_reference_model
from tests.support.formats import DIALECTS

DEFAULT, FAST = "garblegate", "garblegate --no-reference"
STREAMS, FEW_STREAMS, PACE, LENGTH = 64, 4, 0.02, 1200
ROUNDS, FEW_ROUNDS, SHORT_REQUESTS = 3, 6, 600


async def ask(http, url, model, dialect=DIALECTS["chat"], stream=True, **fields):
    """Returns the seconds that it took."""
    body = json.dumps({**dialect.request, "model": model, "stream": stream, **fields}).encode()
    began = time.perf_counter()
    async with http.post(url + dialect.path, data=body, headers=HEADERS) as response:
        response.raise_for_status()
        async for _ in response.content.iter_any():
            pass
    return time.perf_counter() - began


async def cpu_per_chunk(http, subject, streams=STREAMS, first=0, **options):
    async def one(number):
        await asyncio.sleep(PACE * number / streams)
        await ask(http, subject.url, order(first + number, LENGTH, PACE), **options)

    before = subject.cpu_seconds()
    await asyncio.gather(*map(one, range(streams)))
    return 1e6 * (subject.cpu_seconds() - before) / (streams * LENGTH / 4)


async def start(stack, name, upstream):
    starting = started(name, upstream)
    subject = await asyncio.to_thread(starting.__enter__)
    stack.push(starting)
    if name == DEFAULT:
        await asyncio.to_thread(wait_for_the_reference_model, subject.url)
    return subject


async def added_latency(http, urls, in_a_row):
    """Milliseconds above a direct request. The order is shuffled, since whoever follows a slow proxy starts cold."""
    seconds, shuffler = {name: [] for name in urls}, random.Random(0)
    for turn in range(SHORT_REQUESTS // in_a_row):
        for name in shuffler.sample(list(urls), len(urls)):
            seconds[name] += [await ask(http, urls[name], order(turn + n, 40)) for n in range(in_a_row)]
    return {name: 1e3 * (median(seconds[name]) - median(seconds["direct"])) for name in urls}


async def side_by_side(http, upstream, names=("nginx", "relay", DEFAULT, FAST, "litellm")):
    async with AsyncExitStack() as stack:
        subjects = {name: await start(stack, name, upstream) for name in names if available(name)}
        urls = {"direct": upstream} | {name: subject.url for name, subject in subjects.items()}
        cpu, cpu_when_few = ({name: [] for name in subjects} for _ in range(2))
        for _ in range(ROUNDS):  # in turns, so that a noisy moment falls on all alike
            for name, subject in subjects.items():
                cpu[name].append(await cpu_per_chunk(http, subject))
        for first in range(0, FEW_ROUNDS * FEW_STREAMS, FEW_STREAMS):  # on other texts each time, as few need a reading
            for name, subject in subjects.items():
                cpu_when_few[name].append(await cpu_per_chunk(http, subject, FEW_STREAMS, first))
        alone, in_a_row = [await added_latency(http, urls, count) for count in (1, 20)]
        for name, subject in subjects.items():
            yield name, f"{median(cpu[name]):.1f} µs a chunk, {fmean(cpu_when_few[name]):.1f} with few streams"
            yield "", f"{alone[name]:.2f} ms added to a short request, {in_a_row[name]:.2f} back to back"
            yield "", f"{subject.start_seconds:.2f} s to start, {subject.megabytes():.0f} MB"


async def formats(http, upstream):
    async with AsyncExitStack() as stack:
        roots = {"llama-server": upstream, "ollama": upstream + AS_OLLAMA}
        subjects = {runtime: await start(stack, FAST, root) for runtime, root in roots.items()}
        for name, dialect in DIALECTS.items():
            subject = subjects[dialect.runtime]
            costs = [await cpu_per_chunk(http, subject, dialect=dialect, stream=on) for on in (True, False)]
            yield name, "{:.1f} µs a chunk streaming, {:.1f} not".format(*costs)


async def scaling(http, upstream):
    async with AsyncExitStack() as stack:
        subject = await start(stack, FAST, upstream)

        async def best(model, **options):
            return min([await ask(http, subject.url, model, **options) for _ in range(3)])

        small = await best(order(0, 100_000))
        before = subject.megabytes()
        large = await best(order(0, 1_000_000))
        yield (
            "1 MB answer, streamed",
            f"{large / small:.1f} times 100 kB's time, {subject.megabytes() - before:+.1f} MB",
        )
        small, large = [await best(order(0, length), stream=False) for length in (100_000, 1_000_000)]
        yield "1 MB answer, whole", f"{large / small:.1f} times 100 kB's time"
        prompts = [[{"role": "user", "content": (TEXT * 100)[:length]}] for length in (1_000_000, 10_000_000)]
        small, large = [await best(order(0, 400), messages=messages) for messages in prompts]
        yield "10 MB prompt", f"{large / small:.1f} times 1 MB's time ({small * 1e3:.0f} ms)"
