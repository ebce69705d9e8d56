"""Only evidence against the back end condemns it."""

import asyncio

import pytest

from garblegate.adapters.llama_server import LlamaServer
from garblegate.backends.backend import Backend
from tests.support import chat
from tests.support.models import KNOWING, Model, card, until
from tests.support.servers import mock, proxy
from tests.support.texts import FLOOD, PROSE

CHAT = "/v1/chat/completions"


async def checked(http, url):
    async def model():
        return next((model for model in (await card(http, url))["models"] if model["check"]), None)

    await until(model)
    return await model()


async def ask(http, url, prompt="Why?", **fields):
    response = await http.post(url + CHAT, json=chat.request(prompt, stream=True, **fields))
    await response.read()
    return response.headers["x-garblegate-backend"]


async def test_a_classifier_stays_in_the_rotation(http):
    async with mock(Model(lambda asked: "safe", "vllm")) as first, mock(Model()) as second:
        async with proxy(first, second, health_checks=True) as url:
            assert (await checked(http, url))["check"]["verdict"] == "wrong" and await ask(http, url) == "b0"


async def test_a_wrong_answer_counts_against_a_model_that_knew_better(http):
    async with mock(model := Model(owner="vllm")) as upstream, proxy(upstream, health_checks=True, repairs=[]) as url:
        await checked(http, url)
        model.say = lambda asked: FLOOD if asked.get("stream") else "It is a kind of cheese."
        await ask(http, url)

        async def is_out():
            return (await checked(http, url))["out"]

        await until(is_out)


async def test_one_users_loops_send_nobody_else_to_the_fallback(http):
    model = Model(lambda asked: FLOOD if "loop" in str(asked) else KNOWING, "vllm")
    async with mock(model) as first, mock(Model()) as second, proxy(first, second, health_checks=True) as url:
        await checked(http, url)
        for turn in range(8):
            assert [await ask(http, url, f"loop {turn} {number}") for number in range(4)] == ["b1"] * 4
            assert await ask(http, url) == "b0"
            await asyncio.sleep(0.1)
    assert sum("France" in str(asked) and "logprobs" not in asked for asked in model.generations) <= 4  # two checks


async def test_hidden_reasoning_that_uses_up_the_checks_tokens_is_no_fault(http):
    def say(asked):
        return FLOOD if "loop" in str(asked) else PROSE if asked.get("stream") else "" if "messages" in asked else None

    async with mock(Model(say)) as first, mock(Model()) as second, proxy(first, second, health_checks=True) as url:
        await ask(http, url, "loop")
        assert not (await checked(http, url))["out"] and await ask(http, url) == "b0"


async def test_a_flood_in_chats_fails_though_a_plain_text_is_continued(http):
    model = Model(lambda asked: "." * 24 if "messages" in asked else KNOWING, "vllm")
    async with mock(model) as upstream, proxy(upstream, health_checks=True) as url:
        found = await checked(http, url)
    assert found["out"] and "NaN" in found["advice"]


def test_a_failed_connection_does_not_acquit():
    backend = Backend("b")
    backend.note_runtime(LlamaServer())
    backend.health_of("file.gguf").take_out()
    backend.note_lost("dropped the connection")
    assert backend.known_health("any name").out
    backend.note_runtime(LlamaServer())
    assert backend.known_health("any name").out


async def test_a_check_swaps_no_model_in(http, monkeypatch):
    monkeypatch.setattr("garblegate.backends.health.CHECK_DELAY", 0.3)
    model = Model(lambda asked: FLOOD if asked["model"] == "a" else PROSE, models="ab")
    async with mock(model) as first, mock(Model()) as second, proxy(first, second, health_checks=True) as url:
        assert [await ask(http, url, model=name) for name in "ab"] == ["b1", "b0"]
        await asyncio.sleep(1)
    assert [asked["model"] for asked in model.generations] == ["a", "b"]


async def test_a_check_gives_way_to_a_stream_that_it_would_end(http):
    class Interruptible(Model):
        streams, interruptions = 0, 0

        async def answer(self, request, asked):
            self.interruptions += self.streams
            self.streams += (is_slow := "slow" in str(asked))
            await asyncio.sleep(1 if is_slow else 0.3)
            self.streams -= is_slow
            return await super().answer(request, asked)

    model = Interruptible(lambda asked: FLOOD if "loop" in str(asked) else KNOWING, "me")
    async with mock(model) as first, mock(Model()) as second, proxy(first, second, health_checks=True) as url:
        await ask(http, url, "loop")
        await until(lambda: len(model.generations) == 2)  # the check's first question is under way
        await ask(http, url, "slow")
        assert (await checked(http, url))["check"]["verdict"] == "passed"
    assert not model.interruptions and model.polls[-1] != "/v1/models"  # that route interrupts too


@pytest.mark.parametrize("is_local", [True, False])
async def test_a_fingerprint_is_taken_again_after_a_warning_and_only_of_a_local_model(http, monkeypatch, is_local):
    monkeypatch.setattr("garblegate.settings.assembly.is_on_this_network", lambda host: is_local)
    model = Model(lambda asked: PROSE.replace("air", "a空ir") if asked.get("stream") else KNOWING, "vllm")

    async def drift():
        return (await checked(http, url))["distance"]

    async with mock(model) as upstream, proxy(upstream, health_checks=True) as url:
        if not is_local:
            await checked(http, url)
            await asyncio.sleep(0.8)
            assert not any("logprobs" in asked for asked in model.generations)
            return
        await until(lambda: sum("logprobs" in asked for asked in model.generations) == 64)
        model.shift = lambda asked: 0.5
        await ask(http, url)
        await until(drift)
        metrics = await (await http.get(url + "/garblegate/metrics")).text()
    assert 'garblegate_drifts_total{backend="b0"} 1.0' in metrics and 'models_drifted{backend="b0"} 1.0' in metrics
