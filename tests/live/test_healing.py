import httpx
import openai
import pytest

import garblegate
from benchmarks.healing import PROMPTS, compare, is_looping, summarise
from garblegate.engines.models.openvino import import_genai
from tests.support import chat
from tests.support.runtimes import create_ollama_model, llama_server, model_file
from tests.support.servers import proxy

CHAT = "/v1/chat/completions"
LOOPING = "Write a short poem about the moon."  # SmolLM2 loops on it when it is greedy and has no penalty


@pytest.fixture(scope="module")
def plain_ollama(ollama_url):
    create_ollama_model(ollama_url, "m", model_file(), repeat_penalty=1.0)
    return ollama_url


@pytest.mark.parametrize("server", ["healthy_llama", "plain_ollama"])
async def test_loops_end_as_answers_and_other_answers_are_the_direct_ones(request, server):
    rows = await compare(
        request.getfixturevalue(server), [LOOPING, PROMPTS[6], PROMPTS[8]], with_dry=False, reference=False
    )
    figures = summarise(rows)
    assert figures["healed"] >= 1 and figures["not cut"] >= 1
    assert figures["errors"] == figures["not cut, and unlike the direct answer"] == 0


async def test_a_loop_in_the_responses_format_goes_on_in_the_same_item(healthy_llama):
    async with proxy(healthy_llama, outcomes=(outcomes := [])) as url:
        client = openai.AsyncOpenAI(base_url=url + "/v1", api_key="none")
        asking = {"model": "m", "input": LOOPING, "temperature": 0, "max_output_tokens": 300}
        events = [event async for event in await client.responses.create(**asking, stream=True)]
    deltas = [event for event in events if event.type == "response.output_text.delta"]
    assert outcomes[0].healings[0].action == "rewind" and len({delta.item_id for delta in deltas}) == 1
    assert "".join(delta.delta for delta in deltas) == events[-1].response.output_text


async def test_a_thought_with_no_answer_ends_with_one(http, thinking_llama):
    """SmolLM2 has never learned to close a thought."""
    request = chat.request("What is the capital of France?", temperature=0, max_tokens=400)
    async with proxy(thinking_llama, outcomes=(outcomes := [])) as url:
        message = (await (await http.post(url + CHAT, json=request)).json())["choices"][0]["message"]
    assert "Paris" in message["reasoning_content"] and message["content"].strip()
    assert outcomes[0].healings[0].action == "close_thought"


async def test_a_looping_thought_ends_with_an_answer(http, thinking_llama):
    request = chat.request(LOOPING, temperature=0, max_tokens=1500, stream=True)
    async with proxy(thinking_llama, outcomes=(outcomes := [])) as url:
        body = await (await http.post(url + CHAT, json=request)).read()
    assert chat.shown(body).strip() and body.endswith(chat.DONE)
    assert (outcomes[0].healings[0].action, outcomes[0].healings[0].channel) == ("rewind", "reasoning")


@pytest.mark.parametrize("fault", ["nan", "row_split", "no_attention"])
async def test_a_corrupt_back_end_is_not_healed_and_costs_less_than_two_attempts(http, fault):
    with llama_server(fault) as corrupt:
        async with proxy(corrupt, outcomes=(outcomes := [])) as url:
            assert (await http.post(url + CHAT, json=chat.request(temperature=0, max_tokens=200))).status == 502
    assert not outcomes[0].healings and len(outcomes[0].attempts) == 1


@pytest.mark.parametrize("engine", ["openvino", "llama-cpp"])
def test_a_model_in_this_process_is_healed(engine):
    outcomes, messages, shown = [], [{"role": "user", "content": LOOPING}], []
    if engine == "llama-cpp":
        pytest.importorskip("llama_cpp")
        model = garblegate.load(
            model_file(), engine, reference=False, on_outcome=outcomes.append, n_threads=1, n_threads_batch=1
        )
        text = model.create_chat_completion(messages, temperature=0, max_tokens=300)["choices"][0]["message"]["content"]
    else:
        model = garblegate.load(model_file(), reference=False, on_outcome=outcomes.append, INFERENCE_NUM_THREADS=1)
        text = model.generate(import_genai().ChatHistory(messages), streamer=shown.append, max_new_tokens=300).texts[0]
        assert text == "".join(shown)
    assert outcomes[0].result == "rescued" and outcomes[0].healings[0].action == "rewind" and not is_looping(text)


@pytest.mark.parametrize("engine", ["openvino", "llama-cpp"])
async def test_so_is_an_embedded_one(http, engine):
    if engine == "llama-cpp":
        pytest.importorskip("llama_cpp")
    threads = {"n_threads": 1, "n_threads_batch": 1} if engine == "llama-cpp" else {"INFERENCE_NUM_THREADS": 1}
    async with proxy(
        {"model": str(model_file()), "engine": engine, "load_options": threads}, outcomes=(outcomes := [])
    ) as url:
        response = await http.post(url + CHAT, json=chat.request(LOOPING, temperature=0, max_tokens=300))
        assert response.status == 200 and outcomes[0].healings[0].action == "rewind"


@pytest.mark.parametrize("stream", [True, False])
def test_so_is_a_protected_client(healthy_llama, stream):
    outcomes = []
    with httpx.Client(
        transport=garblegate.Transport(reference=False, on_outcome=outcomes.append), timeout=120
    ) as client:
        response = client.post(
            healthy_llama + CHAT, json=chat.request(LOOPING, temperature=0, max_tokens=300, stream=stream)
        )
    assert response.status_code == 200 and outcomes[0].result == "rescued" and outcomes[0].healings
