"""Damage that still reads well, on real runtimes."""

import asyncio
import json

from garblegate.engines.models.store import DEFAULT_MODEL
from tests.support import chat
from tests.support.cli import garblegate
from tests.support.models import card, until
from tests.support.runtimes import llama_server, model_file
from tests.support.servers import free_port, proxy
from tests.support.texts import PROSE

MILD_FAULT = ("--rope-freq-base", 10000)  # a tenth of the right one


def against(url, trusted, *options):
    result = garblegate("doctor", url, "--against", trusted, "--no-reference", "--json", *options)
    report = json.loads(result.stdout)
    assert report["results"][0]["verdict"] == "passed" and "█" in result.stderr
    return result.returncode


def test_the_doctor_tells_a_mild_fault_from_another_runtime(healthy_llama, ollama_url, tmp_path):
    assert against(healthy_llama, str(model_file()), "--save", str(tmp_path / "f.json")) == 0
    assert against(ollama_url, str(tmp_path / "f.json"), "--name", "healthy") == 0
    with llama_server(None, *MILD_FAULT) as damaged:
        assert against(damaged, healthy_llama) == 1


def test_a_model_in_this_process_runs_on_openvino_where_llama_cpp_is_absent(monkeypatch):
    from garblegate.backends.fingerprint import PROMPTS, compare
    from garblegate.engines import next_token

    first = next_token.read_in_process(DEFAULT_MODEL, PROMPTS[:24])
    monkeypatch.setattr(next_token, "find_spec", lambda name: None)
    assert not compare(first, next_token.read_in_process(DEFAULT_MODEL, PROMPTS[:24])).is_damage


async def test_a_back_end_that_is_restarted_with_a_mild_fault_has_drifted_and_no_cache_is_lost(http):
    port = free_port()

    async def model():
        return next(iter((await card(http, url))["models"]), {})

    async def has(fact):
        return (await model()).get(fact) is not None

    async def cached_tokens():
        response = await http.post(url + "/v1/chat/completions", json=chat.request(PROSE * 9, max_tokens=4))
        return (await response.json())["timings"]["cache_n"]

    async with proxy(f"http://127.0.0.1:{port}", health_checks=True) as url:
        with llama_server(port=port):
            await until(lambda: has("distance"), 90)
            assert not await has("drifted_since")
        with llama_server(None, *MILD_FAULT, port=port):
            await cached_tokens()
            await until(lambda: has("drifted_since"), 90)
            assert await cached_tokens() > 400
        with llama_server(None, "-np", 1, "--cache-ram", 0, port=port):
            await cached_tokens()
            await asyncio.sleep(12)  # its only slot is taken, so the fingerprint has to wait
            assert await cached_tokens() > 400
