import asyncio
import inspect
import json

import httpx
import ollama
import openai
import pytest

from garblegate.engines.models.convert import write_gguf
from garblegate.engines.models.store import DEFAULT_MODEL, locate
from tests.live import clients
from tests.support.runtimes import create_ollama_model, llama_server, model_file
from tests.support.servers import proxy
from tests.support.texts import CHINESE, OTHER_PROSE, PROSE

WINDOW = 1024
SECRET = 'The secret word is "walnut". Remember it.\n\n' + (OTHER_PROSE + " ") * 85 + "\n\nWhat is the secret word?"


@pytest.fixture(scope="module")
def small_ollama(ollama_url):
    create_ollama_model(ollama_url, "small", model_file(), num_ctx=WINDOW)
    return {"url": ollama_url, "models": {"*": "small"}}


@pytest.fixture(scope="module")
def small_llama():
    with llama_server(None, "-c", WINDOW, "-np", 1) as url:
        yield {"url": url}


@pytest.fixture(params=["ollama-native", "ollama-openai", "llama"])
def route(request):
    backend = request.getfixturevalue("small_llama" if request.param == "llama" else "small_ollama")
    return backend, clients.ollama_chat if request.param == "ollama-native" else clients.chat


async def ask(client, prompt, *backends, tokens=12, outcomes=None):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    async with proxy(*backends, outcomes=outcomes) as url:
        return await asyncio.to_thread(lambda: next(client(url, "any", False, messages=messages, max_tokens=tokens)))


async def test_a_prompt_past_the_window_is_refused(route):
    backend, client = route
    with pytest.raises(
        (openai.BadRequestError, ollama.ResponseError), match=f"window of {WINDOW} tokens .context_length_exceeded"
    ):
        await ask(client, SECRET, backend)


async def test_or_it_is_answered_by_a_larger_fallback(route, ollama_url):
    backend, client = route
    outcomes = []
    reply = await ask(client, SECRET, backend, {"url": ollama_url, "models": {"*": "healthy"}}, outcomes=outcomes)
    assert "walnut" in json.dumps(reply) and outcomes[0].prompt_tokens > 2000


@pytest.mark.parametrize(
    "text", [PROSE, CHINESE, inspect.getsource(inspect.cleandoc)], ids=["english", "chinese", "code"]
)
async def test_a_prompt_at_nine_tenths_of_the_window_passes(route, healthy_llama, text):
    backend, client = route
    tokens = httpx.post(healthy_llama + "/tokenize", json={"content": text * 30}).json()["tokens"]
    prompt = httpx.post(healthy_llama + "/detokenize", json={"tokens": tokens[: WINDOW * 9 // 10 - 30]}).json()[
        "content"
    ]
    outcomes = []
    await ask(client, prompt + "\n\nSay hello.", backend, tokens=4, outcomes=outcomes)
    assert (outcomes[0].result, outcomes[0].truncated) == ("served", "") and outcomes[0].prompt_tokens > 0.88 * WINDOW


@pytest.mark.parametrize("path", ["/api/chat", "/v1/chat/completions"])
async def test_a_long_chat_outgrows_ollamas_window_and_goes_on(http, small_ollama, path):
    messages, truncated = [{"role": "system", "content": "Be brief."}], []
    async with proxy(small_ollama) as url:
        for turn in range(30):
            messages.append({"role": "user", "content": f"Here is note {turn}. {OTHER_PROSE} What is it about?"})
            if turn % 10 == 9:
                limits = {"max_tokens": 8} if "v1" in path else {"options": {"num_predict": 8}}
                response = await http.post(
                    url + path, json={"model": "any", "messages": messages, "stream": False, **limits}
                )
                assert response.status == 200
                truncated.append(response.headers.get("x-garblegate-truncated"))
            messages.append({"role": "assistant", "content": "It is about the sky of the moon."})
    assert truncated[0] is None and truncated[-1] == "old turns"


async def test_a_request_may_ask_for_truncation(http, small_ollama):
    request = {"model": "any", "prompt": SECRET, "truncate": True, "stream": False, "options": {"num_predict": 4}}
    async with proxy(small_ollama) as url:
        response = await http.post(url + "/api/generate", json=request)
    assert (response.status, response.headers["x-garblegate-truncated"]) == (200, "as requested")


async def test_generation_stops_at_the_trained_window(http, ollama_url, tmp_path):
    write_gguf(locate(DEFAULT_MODEL), tmp_path / "short.gguf", window=128)
    create_ollama_model(ollama_url, "short", tmp_path / "short.gguf")
    request = {
        "model": "short",
        "prompt": "Write a long story about a lighthouse.",
        "stream": False,
        "options": {"temperature": 0},
    }
    async with proxy(ollama_url) as url:
        reply = await (await http.post(url + "/api/generate", json=request)).json()
    assert (reply["done_reason"], reply["prompt_eval_count"] + reply["eval_count"]) == ("length", 128)
