"""Runtimes that do not run in CI, as their source or their bug reports say that they answer."""

import json

import pytest
from aiohttp import web

from garblegate.steps import Failure, Head, Tick
from tests.support import chat
from tests.support.scripted import STREAM, WHOLE, play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import PROSE

CHAT = "/v1/chat/completions"
LM_STUDIO_OVERFLOW = "Trying to keep the first 15857 tokens when context the overflows. However, the model is loaded"
OVERFLOWS = {
    "LM Studio": {"error": LM_STUDIO_OVERFLOW},
    "LM Studio, newer": {"error": {"message": "Context size has been exceeded."}},
    "SGLang": {
        "object": "error",
        "message": "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    },
    "SGLang's scheduler": {"message": "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."},
    "Ollama": {
        "error": "the prompt is longer than the context length currently available to the model; shorten the prompt"
    },
    "llama-cpp-python": {"error": {"message": "Requested tokens (9000) exceed context window of 2048"}},
}


@pytest.mark.parametrize("refusal", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_is_known_in_a_refusal_and_inside_a_success(refusal):
    inside = refusal if "error" in refusal else {"error": refusal}
    for reply in (
        [Head(400, []), json.dumps(refusal).encode()],
        [chat.event(inside)],
        [WHOLE, json.dumps(inside).encode()],
    ):
        played = play(chat.request(), reply)
        assert (played.head.status, played.json["error"]["code"]) == (400, "context_length_exceeded")


@pytest.mark.parametrize(
    "ending", [[], [Failure("dropped the connection")], chat.stream("")], ids=["empty", "broken", "blank"]
)
@pytest.mark.parametrize("overflows", [True, False])
def test_an_empty_success_from_lm_studio_is_looked_into(ending, overflows):
    def answers(send):
        is_refused = overflows and send.path == CHAT
        return [Head(400, []), json.dumps({"error": LM_STUDIO_OVERFLOW}).encode()] if is_refused else [Head(404, [])]

    played = play(chat.request(stream=True), [STREAM, *ending], backends=["lm-studio"], answers=answers, repairs=[])
    assert (played.json["error"]["code"] == "context_length_exceeded") == overflows


def test_so_is_one_that_stays_empty_where_the_prompt_seems_too_long():
    def answers(send):
        model = {"key": "m", "loaded_instances": [{"id": "m", "config": {"context_length": 512}}]}
        return [WHOLE, json.dumps({"models": [model]} if send.method == "GET" else {}).encode()]

    played = play(chat.request(PROSE * 20, stream=True), [STREAM], backends=["lm-studio"], answers=answers)
    assert played.json["error"]["context_window"] == 512


def test_a_finish_reason_before_a_clean_end_is_a_whole_answer():
    frames = chat.stream(PROSE)[:-1]
    played = play(chat.request(stream=True), frames)
    assert (played.body, played.outcome.result) == (b"".join(frames), "served")


@pytest.mark.parametrize(
    ("listed", "version", "runtime"),
    [
        ([{"id": "m", "owned_by": "llama-swap", "status": {"value": "unloaded"}}], {"version": "170"}, "llama-swap"),
        ([], {"version": "170", "commit": "0bdb3720", "build_date": "2026-09-01"}, "llama-swap"),
        ([{"id": "koboldcpp/m", "owned_by": "koboldcpp"}], {"version": "0.7.0"}, "koboldcpp"),
        ([{"id": "m:latest", "owned_by": "library"}], {"version": "0.24.0"}, "ollama"),
    ],
)
async def test_a_server_that_imitates_ollama_is_not_taken_for_it(http, listed, version, runtime):
    async def handler(request):
        if request.method == "GET":
            return web.json_response({"/v1/models": {"data": listed}, "/api/version": version}.get(request.path, {}))
        return await Streaming(chat.stream(PROSE))(request)

    async with mock(handler) as upstream, proxy(upstream) as url:
        assert (await http.post(url + CHAT, json=chat.request(stream=True))).status == 200
        assert (await (await http.get(url + "/garblegate/state")).json())["backends"][0]["runtime"] == runtime


def test_llama_swaps_banner_is_passed_on_unjudged_and_starts_no_clock():
    said = [
        "━━━━━",
        "\n",
        "llama",
        "-swap",
        " load",
        "ing m",
        "odel:",
        " m\n",
        *"." * 400,
        "\nDone! (300.00s)\n━━━━━\n",
    ]
    banner = [chat.event({"choices": [{"delta": {"reasoning_content": piece}}]}) for piece in said]
    events = [*banner, *map(Tick, range(1, 300)), *chat.stream(PROSE)]
    played = play(chat.request(stream=True), events, backends=["llama-swap"], keep_alive=999)
    assert played.writes[0] == banner[0] and played.body == b"".join([*banner, *chat.stream(PROSE)])
    assert (played.outcome.result, played.outcome.completion_tokens) == ("served", 7)


@pytest.mark.parametrize(("template_tokens", "requests"), [(30, 1), (400, 2)])
async def test_openvino_model_server_is_not_asked_for_more_than_its_template_leaves(http, template_tokens, requests):
    backend, limits = Streaming(chat.stream(PROSE)), []

    async def handler(request):
        if request.path == "/v3/tokenize":
            return web.json_response({"tokens": [1] * 1509})
        if request.method == "POST":
            limits.append(limit := (await request.json()).get("max_tokens", 0))
            if (prompt := 1509 + template_tokens) + limit > 4096:
                message = (
                    f"Number of prompt tokens: {prompt} + max tokens value: {limit} exceeds model max length: 4096"
                )
                return web.json_response({"error": message}, status=400)
        return await backend(request)

    async with mock(handler) as upstream, proxy({"url": upstream, "runtime": "ovms", "context_window": 4096}) as url:
        response = await http.post(url + "/v3/chat/completions", json=chat.request(PROSE * 26, stream=True))
        assert (response.status, len(limits)) == (200, requests) and limits[0] > 2400
