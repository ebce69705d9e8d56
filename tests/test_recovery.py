import asyncio
import json
import math
import time

import anthropic
import pytest
from aiohttp import web

from garblegate.adapters.runtime import Runtime
from garblegate.detectors import Context, Finding
from garblegate.detectors.hooks import Panel, load_panel
from garblegate.detectors.window import NearWindow, estimate_tokens
from garblegate.errors import GarbledOutput, InvalidRequest
from garblegate.guard import health
from garblegate.guard.backend import Backend
from garblegate.guard.messages import Do, Failure, Head, Tick
from garblegate.guard.policy import Policy
from garblegate.guard.upkeep import tend
from garblegate.guard.watch import Watch
from tests.support import chat
from tests.support.formats import ASKING, DIALECTS, completions, messages, ollama_chat
from tests.support.scripted import play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import CHINESE, FLOOD, OTHER_PROSE, PROSE
from tests.test_guard import detector

CHAT = "/v1/chat/completions"
DROPPED = Failure("dropped the connection")
TOO_LONG = {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 2000, "n_ctx": 1024}}


@pytest.fixture(autouse=True)
def quick_health(monkeypatch):
    monkeypatch.setattr(health, "CHECK_DELAY", 0)
    monkeypatch.setattr(health, "FIRST_BACK_OFF", 0.1)


async def until(condition):
    async with asyncio.timeout(20):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


def refusal(document, status=400):
    return [Head(status, []), json.dumps(document).encode()]


def test_a_prompt_that_does_not_fit_goes_to_where_it_does():
    assert play(chat.request(), refusal(TOO_LONG), chat.stream(PROSE)).outcome.result == "rescued"


def test_a_prompt_that_fits_nowhere_gets_the_count_and_the_window():
    played = play(chat.request(), refusal(TOO_LONG), refusal(TOO_LONG))
    error = played.json["error"]
    assert (played.head.status, played.outcome.result) == (400, "refused")
    assert (error["code"], error["prompt_tokens"], error["context_window"]) == ("context_length_exceeded", 2000, 1024)


async def test_a_guess_refuses_nothing(http):
    async with mock(Streaming(chat.stream(PROSE))) as upstream, proxy({"url": upstream, "context_window": 100}) as url:
        assert (await http.post(url + CHAT, json=chat.request(PROSE * 50))).status == 200


@pytest.mark.parametrize(
    ("text", "tokens"), [(PROSE, 58), (CHINESE, 150), ("1234567890" * 20, 200)], ids=["prose", "chinese", "digits"]
)
def test_the_estimate_is_never_low_enough_to_skip_a_needed_count(text, tokens):
    assert estimate_tokens(text.encode() * 20) > 0.5 * tokens * 20


def test_near_the_window_doubt_weighs_more_and_the_cut_names_the_cause():
    doubtful = detector(lambda text: Finding("odd", "is odd", 0, 0.95))

    def judge(room):
        watch = Watch(Context(window=2048, room=room), Panel([doubtful, NearWindow]))
        watch.add(PROSE)
        list(watch.judge())

    judge(room=1500)
    with pytest.raises(GarbledOutput, match="window of 2048 tokens"):
        judge(room=100)


def test_a_preflight_check_can_refuse_and_one_that_fails_is_passed_over(caplog):
    def refuse(request):
        raise InvalidRequest("too_curious", f"{request.model} does not answer that.")

    assert play(chat.request(), [], panel=Panel([], preflights=[refuse])).json["error"]["code"] == "too_curious"
    played = play(chat.request(), chat.stream(PROSE), panel=Panel([], preflights=[lambda request: 1 / 0]))
    assert (played.outcome.result, played.outcome.degraded) == ("served", True) and "preflight" in caplog.text


def test_those_who_bill_can_fail_a_request_that_was_not_fully_checked():
    played = play(chat.request(), chat.stream(PROSE), panel=Panel([lambda context: 1 / 0]), fail_when_degraded=True)
    assert (played.head.status, played.json["error"]["code"]) == (503, "coverage_degraded")


def continued(rest, first=None, **options):
    first = first or [*chat.stream(PROSE)[:20], DROPPED]
    return play(chat.request(stream=True, max_tokens=100), first, rest, backends=["openai", "vllm"], **options)


def test_a_broken_stream_is_continued_from_what_was_really_sent():
    played = continued(chat.stream(PROSE[64:], id="b"))
    asked = json.loads(played.sent[1].body)
    assert asked["messages"] == [*ASKING, {"role": "assistant", "content": PROSE[:64]}]
    assert (asked["max_tokens"], asked["continue_final_message"]) == (100 - 16, True)
    assert chat.shown(played.body) == PROSE and played.body.endswith(chat.DONE)
    assert {document["id"] for document in chat.documents(played.body)} == {"a"}


def test_usage_after_a_continuation_is_the_prompt_once_and_what_was_delivered():
    rest = [frame.replace(b'"prompt_tokens": 5', b'"prompt_tokens": 21') for frame in chat.stream(PROSE[64:])]
    played = continued(rest)
    assert chat.documents(played.body)[-1]["usage"] == {"prompt_tokens": 5, "completion_tokens": 23, "total_tokens": 28}
    outcome = played.outcome
    assert (outcome.result, outcome.prompt_tokens, outcome.completion_tokens, outcome.wasted_tokens) == (
        "rescued",
        5,
        23,
        3,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"rest": chat.stream(PROSE)},
        {"rest": chat.stream("")},
        {"rest": chat.stream(PROSE[64:]), "continuation": False},
        {"rest": chat.stream(OTHER_PROSE), "first": chat.stream(PROSE[:63] + "@" * 300)},
    ],
    ids=["it starts over", "it adds nothing", "turned off", "garbage got out"],
)
def test_what_cannot_be_continued_ends_in_an_error(options):
    played = continued(**options)
    assert played.broken and "error" in chat.documents(played.body)[-1]


def test_a_cut_whose_garbage_was_all_held_is_continued():
    played = continued(chat.stream(PROSE[64:]), first=chat.stream(PROSE[:64] + "@" * 300))
    assert chat.shown(played.body) == PROSE


def test_a_back_end_that_may_not_take_a_prefill_is_not_trusted_with_one():
    played = play(chat.request(stream=True), [*chat.stream(PROSE)[:20], DROPPED], chat.stream(PROSE))
    assert played.broken and played.outcome.attempts[1].outcome == "skipped"


def test_a_completion_is_continued_by_any_back_end():
    played = DIALECTS["completions"].play(
        [*completions(PROSE)[:20], DROPPED], completions(PROSE[64:]), backends=["openai"] * 2
    )
    assert json.loads(played.sent[1].body)["prompt"] == "The sky" + PROSE[:64]
    assert "".join(document["choices"][0]["text"] for document in chat.documents(played.body)) == PROSE


async def test_a_continued_message_is_one_block(monkeypatch):
    monkeypatch.setattr(
        Runtime, "confirm_prefill", lambda self, link, wire, document, text: (yield from ()) or document
    )
    async with (
        mock(Streaming(messages(PROSE)[:21])) as first,
        mock(Streaming(messages(PROSE[64:]))) as second,
        proxy(first, second) as url,
    ):
        async with (
            anthropic.AsyncAnthropic(base_url=url, api_key="none") as client,
            client.messages.stream(**chat.request(max_tokens=99)) as stream,
        ):
            message = await stream.get_final_message()
    assert ([block.text for block in message.content], message.usage.output_tokens) == ([PROSE], 16 + 7)


class FakeOllama:
    """It answers well once `cure` has been applied, and otherwise floods."""

    def __init__(self, cure=None, loaded=True):
        self.cure, self.loaded, self.well = cure, loaded, False
        self.generations = []

    async def __call__(self, request):
        if request.method == "GET":
            listings = {
                "/api/version": {"version": "1"},
                "/api/ps": {"models": [{"name": "m:latest", "context_length": 777}] * self.loaded},
            }
            return web.json_response(listings.get(request.path, {}))
        if not request.body_exists:
            return web.Response(status=400)
        asked = await request.json()
        if request.path == "/api/show":
            return web.json_response({})
        if asked.get("keep_alive") == 0:
            self.loaded, self.well = False, self.cure == "reload"
            return web.json_response({"done": True})
        self.loaded = True
        self.generations.append(asked)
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
        for _ in range(2):
            assert (await ask(http, url, "loop")).status == 502
        assert (await ask(http, url)).headers["x-garblegate-backend"] == "b0"
    assert ollama.loaded


def test_cuts_on_several_prompts_in_a_row_do():
    state = health.Health("m")
    for prompt in "abc":
        state.note_cut(prompt, {})
        if prompt == "a":
            state.note_answer()
    assert not state.out
    state.note_cut("d", {})
    assert state.out and state.check_at > time.monotonic()


def test_the_window_plugin_can_be_turned_off_like_any_other():
    assert load_panel().preflights and not load_panel(disable=["window"]).preflights


def test_a_check_gives_up_on_a_back_end_that_never_answers():
    backend, seconds = Backend("b", runtime=Runtime()), 0
    backend.survey_at = math.inf
    backend.health_of("m").check_now()
    steps = tend(backend, Policy([backend], load_panel()))
    command = next(steps)
    while command is not Do.ABORT:
        seconds += command is Do.RECEIVE
        command = steps.send(Tick(seconds) if command is Do.RECEIVE else None)
    assert seconds <= 30
