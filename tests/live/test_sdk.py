import asyncio
import inspect
import subprocess
import sys
from pathlib import Path

import anthropic
import ollama
import openai
import pytest

import garblegate
from garblegate.engines.reference import choose_reference
from tests.sdk.test_clients import compare_interfaces
from tests.support.runtimes import model_file
from tests.support.samples import some_samples

EXAMPLES = Path(__file__).parents[2] / "examples"
ASKING = {"model": "nan", "messages": [{"role": "user", "content": "What is the capital of France?"}]}
GREEDY = {"max_tokens": 40, "extra_body": {"temperature": 0}}


def call(kind, llama, ollama_url, stream, **options):
    if kind in (ollama.Client, ollama.AsyncClient):
        return garblegate.protect(kind(ollama_url), **options).chat(**ASKING, stream=stream, options={"temperature": 0})
    if kind in (anthropic.Anthropic, anthropic.AsyncAnthropic):
        return garblegate.protect(kind(base_url=llama, api_key="none"), **options).messages.create(
            **ASKING, **GREEDY, stream=stream
        )
    client = garblegate.protect(kind(base_url=llama + "/v1", api_key="none"), **options)
    return client.chat.completions.create(**ASKING, **GREEDY, stream=stream)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "kind",
    [
        openai.OpenAI,
        openai.AsyncOpenAI,
        anthropic.Anthropic,
        anthropic.AsyncAnthropic,
        ollama.Client,
        ollama.AsyncClient,
    ],
)
async def test_each_sdk_is_rescued_with_no_proxy(kind, stream, nan_llama, healthy_llama, ollama_url):
    outcomes = []
    reply = call(
        kind, nan_llama, ollama_url, stream, fallbacks=[healthy_llama], reference=False, on_outcome=outcomes.append
    )
    if inspect.isawaitable(reply):
        reply = await reply
        parts = [part async for part in reply] if stream else [reply]
    else:
        parts = list(reply) if stream else [reply]
    await asyncio.sleep(0.05)
    assert "Paris" in str(parts) and "..." not in str(parts)
    assert [attempt.outcome for attempt in outcomes[0].attempts] == ["cut", "served"]


async def test_with_the_reference_model_the_verdicts_are_the_same_everywhere():
    assert choose_reference(True).load()
    assert {len(set(found)) async for found in compare_interfaces(some_samples(20), reference=True)} == {1}


def run_example(name, *arguments):
    return subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, check=True, timeout=600
    )


@pytest.mark.parametrize("name", ["openai_client.py", "anthropic_client.py", "ollama_client.py", "billing.py"])
def test_the_sdk_examples(name, nan_llama, healthy_llama, ollama_url):
    printed = run_example(name, ollama_url if "ollama" in name else nan_llama, healthy_llama, "nan").stdout
    assert "Paris" in printed and ("Billed 37 + " in printed) == (name == "billing.py")


def test_the_openvino_example_falls_back_and_says_so():
    result = run_example("openvino_pipeline.py")
    assert "Paris" in result.stdout and "Falling back from the NPU" in result.stderr


def test_the_llama_cpp_example():
    pytest.importorskip("llama_cpp")
    assert "Paris" in run_example("llama_cpp_model.py", model_file()).stdout
