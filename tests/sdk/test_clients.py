import asyncio
import json
import subprocess
import sys

import httpx
import httpx2
import openai
import pytest

import garblegate
from tests.support import chat
from tests.support.samples import some_samples
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE, pieces

CHAT = "/v1/chat/completions"


async def produce(text):
    for piece in pieces(text):
        yield piece


async def compare_interfaces(rows, reference):
    """Each row's verdict, by each way of guarding it."""
    backend, outcomes = Streaming([]), []
    options = {"reference": reference, "on_outcome": outcomes.append}
    async with (
        mock(backend) as upstream,
        proxy(upstream, reference=reference, outcomes=outcomes, continuation=False) as url,
    ):
        plain, blocking = httpx.AsyncClient(), httpx.Client(transport=garblegate.Transport(**options))
        asynchronous = httpx2.AsyncClient(transport=garblegate.Transport(**options))
        for row in rows:
            outcomes.clear()
            backend.frames, request = chat.stream(row.text, row.finish), chat.request(row.prompt)
            await plain.post(url + CHAT, json=request)
            await asyncio.to_thread(blocking.post, upstream + CHAT, json=request)
            await asynchronous.post(upstream + CHAT, json=request)
            for chunks in (pieces(row.text), produce(row.text)):
                safe = garblegate.guarded(chunks, row.prompt, finish=row.finish, **options)
                try:
                    shown = (
                        await asyncio.to_thread("".join, safe)
                        if isinstance(chunks, list)
                        else "".join([p async for p in safe])
                    )
                    assert shown == row.text
                except garblegate.GarbledOutput:
                    pass
            assert len(outcomes) == 5 and not any(outcome.degraded for outcome in outcomes)
            yield [outcome.verdict and (outcome.verdict.code, outcome.verdict.onset) for outcome in outcomes]


async def test_the_same_streams_get_the_same_verdicts_everywhere():
    verdicts = [found async for found in compare_interfaces(some_samples(5), reference=False)]
    assert all(len(set(found)) == 1 for found in verdicts)
    assert {found[0] is None for found in verdicts} == {True, False}


async def test_closing_a_stream_stops_the_generation():
    backend, outcomes = Streaming(chat.deltas(PROSE), hang=True), []
    async with mock(backend) as upstream:
        client = garblegate.protect(
            openai.AsyncOpenAI(base_url=upstream + "/v1", api_key="none"), reference=False, on_outcome=outcomes.append
        )
        async with await client.chat.completions.create(**chat.request(stream=True)) as stream:
            await anext(stream)
        await asyncio.wait_for(backend.stopped.wait(), 5)
    assert [outcome.result for outcome in outcomes] == ["abandoned"]


def test_the_clients_own_transport_path_and_other_routes_are_kept():
    seen = []

    def handler(request):
        seen.append((request.url.path, request.headers["authorization"]))
        if request.method == "GET":
            return httpx2.Response(200, json={"data": [{"id": "m"}]})
        return httpx2.Response(200, content=b"".join(chat.stream(FLOOD)), headers={"Content-Type": "text/event-stream"})

    client = openai.OpenAI(
        base_url="http://127.0.0.1:1/llm/v1",
        api_key="key",
        http_client=httpx2.Client(transport=httpx2.MockTransport(handler)),
    )
    garblegate.protect(garblegate.protect(client, reference=False), reference=False)
    assert [model.id for model in client.models.list()] == ["m"]
    with pytest.raises(openai.InternalServerError) as raised:
        client.chat.completions.create(**chat.request())
    assert (
        raised.value.code == "repetition_loop" and seen.count(("/llm" + CHAT, "Bearer key")) == 3
    )  # the appeal asks too


def test_a_cut_closes_the_iterator():
    source = (piece for piece in pieces(FLOOD))
    with pytest.raises(garblegate.GarbledOutput):
        list(garblegate.guarded(source, reference=False))
    assert next(source, None) is None


@pytest.mark.parametrize(("target", "options"), [(object(), {}), (httpx.Client(), {"fallback": "http://a"})])
def test_a_mistake_is_a_type_error(target, options):
    with pytest.raises(TypeError, match="garblegate"):
        garblegate.protect(target, **options)


def test_the_import_is_light_and_the_public_names_exist():
    program = "import sys, json, garblegate; print(json.dumps(list(sys.modules))); [getattr(garblegate, n) for n in garblegate.__all__]"
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", program], timeout=120)))
    assert not loaded & {"aiohttp", "numpy", "openvino", "llama_cpp", "pydantic", "huggingface_hub", "httpx2"}
