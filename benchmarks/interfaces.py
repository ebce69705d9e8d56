"""The other ways in: `Guard`, the iterator wrapper, the transport, the command line and in-process models."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openai
from simurg import Simurg

import garblegate
from benchmarks.backend import order, passage
from tests.support import chat
from tests.support.runtimes import model_file
from tests.support.texts import pieces

BATCH = 64


def best(work, *arguments, rounds=3):
    def once():
        began = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - began

    return min(once() for _ in range(rounds))


def feeding():
    def feed_all(make, texts):
        for chunks in texts:
            feed = make().feed
            for chunk in chunks:
                feed(chunk)

    def iterate(texts):
        for chunks in texts:
            list(garblegate.guarded(chunks, reference=False))

    for count, length in ((100, 400), (4, 20_000)):
        texts, chunks = [pieces(passage(number, length)) for number in range(count)], count * length / 4e6
        ours, theirs = (
            best(feed_all, make, texts) / chunks for make in (lambda: garblegate.Guard(reference=False), Simurg)
        )
        wrapped = best(iterate, texts) / chunks
        yield (
            f"{length:,} characters",
            f"Guard.feed {ours:.1f} µs a chunk, guarded() {wrapped:.1f}, simurg {theirs:.1f}",
        )


def transport(upstream):
    def read(client, length):
        for _ in client.chat.completions.create(**chat.request(model=order(0, length), stream=True)):
            pass

    plain, guarded = (openai.OpenAI(base_url=upstream + "/v1", api_key="none") for _ in range(2))
    garblegate.protect(guarded, reference=False)
    for length in (400, 40_000):
        without, with_it = (best(read, client, length, rounds=5) for client in (plain, guarded))
        yield (
            f"openai SDK, {length:,} characters",
            f"{with_it / without:.2f} times the unguarded {without * 1e3:.0f} ms",
        )
    for stream in (True, False):
        seconds = {reference: min(batch(upstream, reference, stream) for _ in range(2)) for reference in (False, True)}
        ratio, each = seconds[True] / seconds[False], 1e3 * seconds[False] / BATCH
        yield f"A batch of {BATCH}, {'streamed' if stream else 'whole'}", f"{ratio:.1f} times {each:.1f} ms an answer"


def batch(upstream, reference, stream):
    """Seconds for answers of 1,200 characters, with the reference model or without."""
    client = garblegate.protect(openai.OpenAI(base_url=upstream + "/v1", api_key="none"), reference=reference)
    began = time.perf_counter()
    for number in range(BATCH):
        list(client.chat.completions.create(**chat.request(model=order(number, 1200), stream=stream)))
    return time.perf_counter() - began


def command_line():
    def run(*arguments):
        result = subprocess.run(
            [sys.executable, "-m", "garblegate", *arguments, "--no-reference"],
            capture_output=True,
            timeout=600,
        )
        assert result.returncode in (0, 1), result.stderr

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input")
        for length in (1000, 1_000_000):
            file.write_text(passage(0, length))
            yield f"scan, {length:,} characters", f"{best(run, 'scan', file, rounds=2):.2f} s"
        for count in (10, 1000):
            file.write_text("\n".join(json.dumps({"text": passage(number, 1000)}) for number in range(count)))
            yield f"scan, {count:,} rows", f"{best(run, 'scan', file, '--field', 'text', rounds=2):.2f} s"
            yield f"eval, {count:,} rows", f"{best(run, 'eval', file, rounds=2):.2f} s"


def in_process():
    question = "The history of bread begins"
    pipeline = garblegate.load(model_file(), INFERENCE_NUM_THREADS=1)
    llama = garblegate.load(model_file(), "llama-cpp", n_threads=1, n_threads_batch=1)
    calls = {
        "openvino-genai": (lambda one, n: one.generate(question, max_new_tokens=n), pipeline.pipeline, pipeline),
        "llama-cpp-python": (lambda one, n: one(question, max_tokens=n, temperature=0), llama.llama, llama),
    }
    for name, (call, plain, guarded) in calls.items():
        for tokens in (16, 100):
            without, with_it = (best(call, one, tokens) for one in (plain, guarded))
            yield f"{name}, {tokens} tokens", f"{with_it / without:.2f} times the unguarded {without * 1e3:.0f} ms"
