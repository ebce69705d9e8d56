"""Measures how far mild faults and harmless settings move a model's fingerprint, on llama-server and Ollama.

python -m benchmarks.damage SEED FAULTS [READINGS.jsonl]

Each of the two models gets a quarter of the faults on each runtime, and ten harmless changes. A fault that fails the
known-answer check is not mild, and another is drawn. Everything is compared with llama-server at its defaults.
"""

import asyncio
import json
import random
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np

from benchmarks.healing import MODELS
from garblegate.backends.backend import Backend
from garblegate.backends.fingerprint import PROMPTS, compare, likeliest
from garblegate.backends.probe import Probe
from garblegate.backends.reader import Reader
from garblegate.backends.recognition import recognise
from garblegate.detectors.hooks import load_plugins
from garblegate.transports.aiohttp_upstream import AiohttpUpstream
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.jobs import JobPool
from tests.support.runtimes import GRANITE_TEMPLATE, create_ollama_model, llama_server, model_file, ollama_server

HARMLESS = [
    ("llama-server", {"options": ["-t", 2]}),
    ("llama-server", {"options": ["-ub", 1]}),
    ("llama-server", {"options": ["-ub", 4, "-np", 2]}),
    ("llama-server", {"options": ["-fa", "off"]}),
    ("llama-server", {"options": ["-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"]}),
    ("llama-server", {"options": ["-fa", "off", "-ctk", "q8_0", "--no-cache-prompt"]}),
    ("ollama", {}),
    ("ollama", {"parameters": {"num_batch": 4}}),
    ("ollama", {"environment": {"OLLAMA_FLASH_ATTENTION": "1"}}),
    ("ollama", {"environment": {"OLLAMA_FLASH_ATTENTION": "1", "OLLAMA_KV_CACHE_TYPE": "q8_0"}}),
]
FOUR_BIT_CACHE = {
    "llama-server": {"options": ["-fa", "on", "-ctk", "q4_0", "-ctv", "q4_0"]},
    "ollama": {"environment": {"OLLAMA_FLASH_ATTENTION": "1", "OLLAMA_KV_CACHE_TYPE": "q4_0"}},
}
KINDS = ("dead attention", "dead feed-forward", "lost rows", "rope base", "noise", "swapped layers", "4-bit cache")
BLOCK = 34  # bytes of Q8_0: a scale, and 32 weights


def damage(file, kind, dice):
    """Changes the file in place, and says how."""
    reader = gguf.GGUFReader(file, "r+")
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    layers = sum(name.endswith("attn_norm.weight") for name in tensors)
    layer, numbers = dice.randrange(1, layers - 1), np.random.default_rng(dice.randrange(2**32))
    if kind in ("dead attention", "dead feed-forward"):
        tensors[f"blk.{layer}.{'attn_output' if kind == 'dead attention' else 'ffn_down'}.weight"][:] = 0
        return f"layer {layer}"
    if kind == "swapped layers":
        one, other = (tensors[f"blk.{number}.ffn_up.weight"] for number in (layer, layer + 1))
        one[:] = other
        return f"layer {layer} has a matrix of the next"
    if kind == "rope base":
        base = next(field for name, field in reader.fields.items() if name.endswith("rope.freq_base"))
        base.parts[-1][0] *= (factor := dice.choice([0.01, 0.1, 10]))
        return f"times {factor}"
    share = dice.uniform(0.01, 0.05) if kind == "lost rows" else dice.uniform(0.05, 0.15)
    for name, rows in tensors.items():
        if kind == "lost rows" and name.endswith("ffn_down.weight"):
            rows[numbers.random(len(rows)) < share] = 0
        elif kind == "noise" and name.startswith("blk.") and rows.dtype == np.uint8:
            scales = rows.reshape(-1, BLOCK)[:, :2].view(np.float16)
            scales *= numbers.normal(1, share, scales.shape).astype(np.float16)
    return f"{share:.1%}"


@contextmanager
def serving(runtime, model, file, options=(), parameters=None, environment=None):
    if runtime == "llama-server":
        with llama_server(None, *options, model=str(file)) as url:
            yield url
        return
    with ollama_server(environment) as url:
        create_ollama_model(url, "m", file, GRANITE_TEMPLATE if model == "granite" else None, **(parameters or {}))
        yield url


async def examine(url):
    """None if it fails the known-answer check. Otherwise its fingerprint, and the seconds that this took."""
    backend, upstream = Backend("b"), AiohttpUpstream(url)

    def run(steps):
        return AsyncDriver(steps, {"b": upstream}, JobPool()).complete()

    try:
        probe = Probe(backend.client(), await run(recognise(backend, backend.client())), load_plugins(), "m", {})
        check = await run(probe.check())
        if check.verdict != "passed" or check.detail:
            return None
        began = time.monotonic()
        return await run(Reader(probe).readings(PROMPTS)), time.monotonic() - began
    finally:
        await upstream.close()


def trials(model, faults, dice, folder):
    """Each is a name, whether it is a fault, and what `examine` gave. The first is the run to trust."""
    healthy = model_file(model=MODELS[model])

    def tried(runtime, file, **how):
        with serving(runtime, model, file, **how) as url:
            return asyncio.run(examine(url))

    yield "trusted", False, tried("llama-server", healthy)
    for runtime, how in HARMLESS:
        yield f"{runtime} {how}", False, tried(runtime, healthy, **how)
    for runtime in FOUR_BIT_CACHE:
        kinds, found = dice.sample(KINDS, len(KINDS)), 0
        while found < faults // 4:
            kind = kinds.pop() if kinds else dice.choice(KINDS[:-1])
            file, how, detail = healthy, FOUR_BIT_CACHE[runtime], ""
            if kind != "4-bit cache":
                file, how = Path(shutil.copy(healthy, folder)), {}
                detail = damage(file, kind, dice)
            if result := tried(runtime, file, **how):
                found += 1
                yield f"{runtime} {kind} {detail}", True, result


def main(seed, faults, saved=None):
    dice, rows = random.Random(int(seed)), []
    for model in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            running = trials(model, int(faults), dice, folder)
            _, _, (trusted, _) = next(running)
            for name, is_fault, (readings, seconds) in running:
                greedy, trusted_greedy = (
                    [{likeliest(one): 0.0} for one in side if one] for side in (readings, trusted)
                )
                comparisons = [compare(trusted, readings)]
                if len(greedy) == len(trusted_greedy) == len(trusted):
                    comparisons += [compare(trusted, greedy), compare(trusted_greedy, greedy)]
                row = {"model": model, "name": name, "fault": is_fault, "seconds": round(seconds, 1)}
                rows.append(row | {one.method: (round(one.distance, 3), one.is_damage) for one in comparisons})
                print(json.dumps(rows[-1]), flush=True)
                if saved:
                    with Path(saved).open("a") as file:
                        file.write(json.dumps(rows[-1] | {"readings": readings, "trusted": trusted}) + "\n")
    for method in ("probabilities", "margins", "tokens"):
        for is_fault in (True, False):
            alarms = [row[method][1] for row in rows if row["fault"] == is_fault and method in row]
            print(f"{method}: {sum(alarms)} alarms in {len(alarms)} {'faults' if is_fault else 'harmless changes'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
