"""Several back ends with different models behind one proxy."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from garblegate.backends import catalogue
from tests.support import chat
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE

CHAT = "/v1/chat/completions"


class Listing(Streaming):
    def __init__(self, *models, text=PROSE, key=None):
        super().__init__(chat.stream(text))
        self.models, self.key, self.is_down = list(models), key, False

    async def __call__(self, request):
        if self.is_down:
            request.transport.abort()
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({"error": "Wrong key."}, status=401)
        if request.path == "/v1/models":
            return web.json_response({"data": [{"id": model} for model in self.models]})
        return await super().__call__(request)


@asynccontextmanager
async def home(first, second, settings=({}, {}), **options):
    async with mock(first) as one, mock(second) as other:
        async with proxy({"url": one, **settings[0]}, {"url": other, **settings[1]}, **options) as url:
            yield url


async def who_answers(http, url, model, **options):
    response = await http.post(url + CHAT, json=chat.request(model=model), **options)
    return response.headers["x-garblegate-backend"], response.headers.get("x-garblegate-substitute-for")


@pytest.mark.parametrize("mode", ["guard", "observe", "off"])
async def test_a_request_goes_to_the_back_end_that_has_its_model(http, mode):
    settings = {}, {"models": {"coder": "b"}}
    async with home(Listing("a", "both"), Listing("b", "both"), settings, mode=mode) as url:
        found = [await who_answers(http, url, model) for model in ("a", "b", "both", "coder", "none")]
    assert found == [("b0", None), ("b1", None), ("b0", None), ("b1", None), ("b0", "none")]


async def test_another_model_answers_only_as_a_fallback_and_the_reply_says_so(http):
    async with home(Listing("a"), Listing("b", text=FLOOD), outcomes=(outcomes := [])) as url:
        assert await who_answers(http, url, "b") == ("b0", "b")
    assert outcomes[0].substitute_for == "b" and [one.backend for one in outcomes[0].attempts] == ["b1", "b0"]


async def test_a_star_names_the_model_that_stands_in_and_leaves_a_back_ends_own_alone(http):
    second = Listing("b", "small")
    async with home(Listing("a", text=FLOOD), second, ({}, {"models": {"*": "small"}})) as url:
        assert [await who_answers(http, url, model) for model in "ab"] == [("b1", "a"), ("b1", None)]
    assert [b'"small"' in body for _, body in second.requests] == [True, False]


async def test_a_model_that_was_just_pulled_is_found(http, monkeypatch):
    monkeypatch.setattr(catalogue, "SHORTEST_REST", 0)
    monkeypatch.setattr(catalogue, "REST_FOR_EACH_SECOND", 0)
    async with home(Listing("a"), second := Listing()) as url:
        assert (await who_answers(http, url, "new"))[0] == "b0"
        second.models.append("new")
        assert (await who_answers(http, url, "new"))[0] == "b1"


@pytest.mark.parametrize(("path", "key", "name"), [("/v1/models", "data", "id"), ("/api/tags", "models", "name")])
@pytest.mark.parametrize("down", [0, 1])
async def test_every_model_is_listed_also_while_a_back_end_is_down(http, path, key, name, down):
    backends = Listing("a", "both"), Listing("b", "both")
    async with home(*backends) as url:
        for backends[down].is_down in (False, True):
            listing = await (await http.get(url + path)).json()
            assert [model[name] for model in listing[key]] == ["a", "both", "b"]


async def test_the_first_back_ends_key_guards_the_others_and_goes_to_no_other(http):
    async with home(Listing("a", key="right"), second := Listing("b")) as url:
        for key, status in (("wrong", 401), ("right", 200)):
            headers = {"Authorization": f"Bearer {key}"}
            assert (await http.get(url + "/v1/models", headers=headers)).status == status
            for mode in ("guard", "off"):
                headers["x-garblegate-mode"] = mode
                asked = await http.post(f"{url}{CHAT}?key={key}", json=chat.request(model="b"), headers=headers)
                assert asked.status == status
            embedded = await http.post(url + "/v1/embeddings", json={"model": "b"}, headers=headers)
            assert embedded.status == (200 if key == "right" else 403)
    assert [(r.headers.get("Authorization"), r.query_string) for r, _ in second.requests] == [(None, "")] * 3


async def test_a_remembered_list_needs_the_key_too(http):
    async with home(first := Listing("a", key="right"), Listing("b")) as url:
        assert (await http.get(url + "/v1/models", headers={"Authorization": "Bearer right"})).status == 200
        first.is_down = True
        assert (await http.get(url + "/v1/models")).status == 502


async def test_policy_sensitivity_and_window_can_be_set_for_one_model(http):
    models = {"Raw:latest": {"mode": "off"}, "strict": {"sensitivity": 10}, "small": {"context_window": 64}}

    async def counting(request):
        if request.path == "/tokenize":
            return web.json_response({"count": 100})
        return await Streaming(chat.stream("No, " * 10 + PROSE))(request)

    async with (
        mock(counting) as upstream,
        proxy({"url": upstream, "runtime": "vllm"}, models=models, repairs=[]) as url,
    ):
        statuses = [
            (await http.post(url + CHAT, json=chat.request(model=name))).status for name in ("m", "strict", "small")
        ]
    async with mock(Streaming(chat.stream(FLOOD))) as upstream, proxy(upstream, models=models) as url:
        statuses += [(await http.post(url + CHAT, json=chat.request(model=name))).status for name in ("raw", "m")]
    assert statuses == [200, 502, 400, 200, 502]
