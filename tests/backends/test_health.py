import asyncio
import math

import pytest
from aiohttp import web

from garblegate.adapters.runtime import Runtime
from garblegate.backends import health
from garblegate.backends.backend import Backend
from garblegate.backends.upkeep import Upkeep
from garblegate.detectors.hooks import load_plugins
from garblegate.exchange.policy import Policy
from garblegate.steps import Do, Tick
from tests.support import chat
from tests.support.formats import ollama_chat
from tests.support.models import until
from tests.support.servers import mock, proxy
from tests.support.texts import FLOOD


class FakeOllama:
    """It answers well once `cure` has been applied, and otherwise floods."""

    def __init__(self, cure=None, loaded=True):
        self.cure, self.loaded, self.well = cure, loaded, False
        self.generations, self.window = [], 777

    async def __call__(self, request):
        if request.method == "GET":
            listings = {
                "/api/version": {"version": "1"},
                "/api/ps": {"models": [{"name": "m:latest", "context_length": self.window}] * self.loaded},
            }
            return web.json_response(listings.get(request.path, {}))
        if not request.body_exists:
            return web.json_response({"error": "The body is empty."}, status=400)
        asked = await request.json()
        if request.path == "/api/show":
            return web.json_response({})
        if asked.get("keep_alive") == 0:
            self.loaded, self.well = False, self.cure == "reload"
            return web.json_response({"done": True})
        self.loaded = True
        self.generations.append(asked)
        self.window = asked.get("options", {}).get("num_ctx", self.window)
        well = self.well or (
            self.cure == "cpu" and asked["options"].get("num_gpu") == 0 if "options" in asked else False
        )
        text = "Paris, Rome and Thursday." if well and "loop" not in str(asked) else FLOOD
        if asked["stream"]:
            return web.Response(body=b"".join(ollama_chat(text)), content_type="application/x-ndjson")
        return web.json_response({"message": {"content": text}, "done": True})


async def ask(http, url, prompt="Why?", **fields):
    response = await http.post(url + "/api/chat", json=chat.request(prompt, stream=True, **fields))
    await response.read()
    return response


@pytest.mark.parametrize("cure", ["reload", "cpu"])
async def test_a_lone_back_end_is_repaired_while_the_caller_waits(http, cure):
    ollama = FakeOllama(cure, loaded=False)
    async with mock(ollama) as upstream, proxy(upstream, health_checks=True) as url:
        assert (await ask(http, url, options={"num_ctx": 999})).status == 200
        assert (await ask(http, url, options={"num_ctx": 999})).headers["x-garblegate-attempts"] == "1"
    assert {asked["options"]["num_ctx"] for asked in ollama.generations} == {999}


async def test_the_ladder_is_configurable_and_the_last_back_end_is_never_locked_out(http):
    ollama = FakeOllama("cpu")
    async with mock(ollama) as upstream, proxy(upstream, health_checks=True, repairs=[]) as url:
        assert [(await ask(http, url, f"Why {number}?")).status for number in range(5)] == [502] * 5
        ollama.well = True
        assert (await ask(http, url)).status == 200


async def test_what_is_loaded_is_checked_at_start_leaves_the_rotation_and_returns(http):
    broken, sound = FakeOllama(), FakeOllama(loaded=False)
    sound.well = True

    async def is_served_by(name):
        return (await ask(http, url)).headers["x-garblegate-backend"] == name

    async with (
        mock(broken) as first,
        mock(sound) as second,
        proxy(first, second, health_checks=True, repairs=[]) as url,
    ):
        await until(lambda: asyncio.sleep(0, len(broken.generations) >= 2))
        assert broken.generations[0]["options"]["num_ctx"] == 777 and not sound.generations  # nothing idle is loaded
        await asyncio.sleep(0.05)
        assert (await ask(http, url)).headers["x-garblegate-attempts"] == "1"
        broken.well = True
        await until(lambda: is_served_by("b0"))


async def test_one_prompt_that_loops_does_not_condemn_a_back_end(http):
    ollama, other = FakeOllama(), FakeOllama(loaded=False)
    ollama.well = other.well = True
    async with mock(ollama) as first, mock(other) as second, proxy(first, second, health_checks=True) as url:
        assert [(await ask(http, url, "loop")).status for _ in range(2)] == [502, 400]
        assert (await ask(http, url)).headers["x-garblegate-backend"] == "b0"
    assert ollama.loaded


async def test_a_model_that_never_worked_is_not_repaired_unasked_and_a_useless_repair_is_undone(http):
    ollama = FakeOllama()
    async with mock(ollama) as upstream, proxy(upstream, health_checks=True) as url:
        await until(lambda: ollama.generations)
        await asyncio.sleep(0.5)
        assert not any(asked["options"].get("num_gpu") == 0 for asked in ollama.generations)
        assert (await ask(http, url)).status == 502
        await until(lambda: ollama.generations[-1].get("options", {}).get("num_gpu") == 0 and not ollama.loaded)


def test_cuts_keep_out_only_a_model_that_has_never_been_checked():
    unknown, known = health.Health("m"), health.Health("m", last_check=health.Check("passed"))
    for _ in range(3):
        unknown.note_cut({})
        known.note_cut({})
    assert unknown.out and unknown.is_due() and not known.out


def test_a_check_gives_up_on_a_back_end_that_never_answers():
    backend, seconds = Backend("b", runtime=Runtime()), 0
    backend.find_loaded_at = math.inf
    backend.health_of("m").check_now()
    steps = Upkeep(backend, Policy(load_plugins()).checks_for, learns_keys=False).run()
    command = next(steps)
    while command is not Do.CLOSE:
        seconds += command is Do.RECEIVE
        command = steps.send(Tick(seconds) if command is Do.RECEIVE else None)
    assert seconds <= 30
