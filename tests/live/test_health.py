import asyncio
import json

import aiohttp
import openai
import pytest
from aiohttp import web

from tests.support import chat
from tests.support.cli import garblegate
from tests.support.runtimes import create_ollama_model, llama_server, model_file
from tests.support.servers import free_port, mock, proxy


async def test_a_corrupt_back_end_is_avoided_and_returns_when_it_is_restarted_healthy(healthy_llama):
    port, outcomes = free_port(), []
    async with proxy(f"http://127.0.0.1:{port}", healthy_llama, outcomes=outcomes, health_checks=True) as url:
        client = openai.AsyncOpenAI(base_url=url + "/v1", api_key="none")

        async def ask():
            reply = await client.chat.completions.create(
                **chat.request("What is the capital of France?", temperature=0, max_tokens=12)
            )
            assert "Paris" in reply.choices[0].message.content
            await asyncio.sleep(0.01)
            return outcomes[-1].attempts[0].backend

        with llama_server("nan", port=port):
            assert 1 <= [await ask() for _ in range(50)].count("b0") <= 3
        with llama_server(port=port):
            async with asyncio.timeout(120):
                while await ask() != "b0":  # noqa: ASYNC110
                    await asyncio.sleep(1)
        assert outcomes[-1].result == "served"


async def test_an_answer_is_continued_when_its_server_is_killed(healthy_llama):
    request = chat.request(temperature=0, max_tokens=60, stream_options={"include_usage": True})
    with llama_server() as doomed:
        async with proxy(doomed, healthy_llama, outcomes=(outcomes := [])) as url:
            client, chunks = openai.AsyncOpenAI(base_url=url + "/v1", api_key="none"), []
            async for chunk in await client.chat.completions.create(**request, stream=True):
                chunks.append(chunk)
                if len(chunks) == 10:
                    doomed.process.kill()
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    whole = await openai.AsyncOpenAI(base_url=healthy_llama + "/v1", api_key="none").chat.completions.create(**request)
    assert [attempt.outcome for attempt in outcomes[0].attempts] == ["failed", "served"]
    assert text[:150] == whole.choices[0].message.content[:150]  # far past the seam, which is near character 60
    assert len({chunk.id for chunk in chunks}) == 1
    assert (chunks[-1].usage.prompt_tokens, chunks[-1].usage.completion_tokens) == (whole.usage.prompt_tokens, 60)


def doctor(*arguments):
    result = garblegate("doctor", *arguments, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (not report["healthy"])
    return report


@pytest.mark.parametrize("server", ["healthy_llama", "granite_llama"])
def test_doctor_passes_a_healthy_model(request, server):
    assert {result["verdict"] for result in doctor(request.getfixturevalue(server))["results"]} == {"passed"}


@pytest.mark.parametrize(
    "fault",
    ["nan", "dead_device", "row_split", "bad_quant", "rope_layout", "no_attention", "vocab_shift", "flat_logits"],
)
def test_doctor_fails_each_fault(fault):
    with llama_server(fault) as url:
        report = doctor(url)
    assert not report["healthy"] and "IOMMU" not in str(report)


async def test_doctor_catches_a_back_end_that_goes_bad_from_the_second_turn(healthy_llama, nan_llama):
    async def relay(request):
        body = await request.read()
        target = nan_llama if b'"assistant"' in body else healthy_llama
        async with aiohttp.request(request.method, target + request.path, data=body or None) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type="application/json")

    async with mock(relay) as url:
        report = await asyncio.to_thread(doctor, url, "--no-reference")
    assert not report["healthy"] and "IOMMU" in report["results"][0]["cause"]


def test_doctor_finds_where_a_fact_is_lost(ollama_url):
    create_ollama_model(ollama_url, "forgetful", model_file(), num_ctx=512)
    report = doctor(ollama_url, "--name", "forgetful", "--context", "--no-reference")
    assert 256 <= report["context_window"] <= 512
