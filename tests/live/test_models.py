"""Several models in one home, on real runtimes."""

import asyncio

import ollama
import openai
import pytest

from tests.support import chat
from tests.support.runtimes import llama_router, model_file
from tests.support.servers import proxy

QUESTION = chat.request("What is the capital of France?", temperature=0, max_tokens=12)


@pytest.mark.parametrize("order", [1, -1], ids=["llama-server first", "Ollama first"])
async def test_each_runtime_answers_for_its_own_model(granite_llama, ollama_url, order):
    (granite,) = [model.id for model in openai.OpenAI(base_url=granite_llama + "/v1", api_key="none").models.list()]
    backends = [{"name": "llama", "url": granite_llama}, {"name": "ollama", "url": ollama_url}][::order]
    async with proxy(*backends, outcomes=(outcomes := [])) as url:
        client, native = openai.AsyncOpenAI(base_url=url + "/v1", api_key="none"), ollama.AsyncClient(url)
        for model in (granite, "healthy"):
            reply = await client.chat.completions.create(**QUESTION | {"model": model})
            assert "Paris" in reply.choices[0].message.content and reply.model == model
            said = await native.chat(model, QUESTION["messages"], options={"temperature": 0, "num_predict": 12})
            assert "Paris" in said.message.content
        assert {granite, "healthy:latest"} <= {model.id async for model in client.models.list()}
        assert {granite, "healthy:latest"} <= {model.model for model in (await native.list()).models}
        assert (await native.show("healthy")).details.family == "llama"
    assert [[one.backend for one in outcome.attempts] for outcome in outcomes] == [["llama"]] * 2 + [["ollama"]] * 2


async def test_a_routers_model_is_checked_under_its_alias_and_reloaded(tmp_path):
    link = tmp_path / "model.gguf"
    link.symlink_to(model_file("nan"))
    with llama_router(tmp_path, f"[real-name]\nmodel = {link}\nalias = nickname\n") as router:
        async with proxy(router, health_checks=True, repairs=["reload"], outcomes=(outcomes := [])) as url:
            request = QUESTION | {"model": "nickname", "max_tokens": 200}
            await asyncio.to_thread(
                openai.OpenAI(base_url=router + "/v1", api_key="none").completions.create,
                model="nickname",
                prompt="A",
                max_tokens=1,
            )
            link.unlink()
            link.symlink_to(model_file())  # so a reload mends it
            reply = await openai.AsyncOpenAI(base_url=url + "/v1", api_key="none").chat.completions.create(**request)
    assert "Paris" in reply.choices[0].message.content and outcomes[0].result == "rescued"
