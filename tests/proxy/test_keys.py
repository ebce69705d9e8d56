import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from tests.support import chat
from tests.support.servers import Streaming, free_port, mock, proxy
from tests.support.texts import FLOOD, PROSE

CHAT = "/v1/chat/completions"
FORWARDED = {"X-Forwarded-For": "192.0.2.1"}
OURS = {"client_keys": ["a key of ours"]}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def locked(backend):
    """Its listing is open, as llama-server's is."""

    async def handler(request):
        if request.method == "POST" and request.headers.get("Authorization") != "Bearer right":
            return web.json_response({"error": "Invalid API Key"}, status=401)
        return await backend(request)

    return handler


@pytest.fixture
async def fallback():
    async with mock(backend := Streaming(chat.stream(PROSE))) as url:
        backend.settings = {"url": url, "api_key": "the operator's"}
        yield backend


async def status(http, url, headers, path=CHAT, **fields):
    async with http.post(url + path, json=chat.request(**fields), headers=headers) as response:
        return response.status


@pytest.mark.parametrize("has_key", [True, False])
async def test_while_the_first_back_end_is_down_only_a_key_that_it_accepted_is_served(http, fallback, has_key):
    async with AsyncExitStack() as first_is_up:
        first = await first_is_up.enter_async_context(mock(locked(Streaming(chat.stream(PROSE)))))
        async with proxy(first, fallback.settings if has_key else fallback.settings["url"]) as url:
            assert await status(http, url, bearer("right")) == 200
            await asyncio.sleep(0.3)
            await first_is_up.aclose()
            assert [await status(http, url, headers) for headers in (bearer("wrong"), {}, {"Authorization": ""})] == [
                502
            ] * 3
            assert not fallback.requests
            assert await status(http, url, bearer("right")) == 200


async def test_a_first_back_end_that_is_out_of_the_rotation_still_checks_the_key(http, fallback):
    async with (
        mock(locked(Streaming(chat.stream(FLOOD)))) as first,
        proxy(first, fallback.settings, health_checks=True) as url,
    ):
        for number in range(4):
            assert await status(http, url, bearer("right"), prompt=f"Why {number}?") == 200
        assert await status(http, url, bearer("wrong")) == 401
    assert len(fallback.requests) == 4


@pytest.mark.parametrize(("key", "reaches_fallback"), [("wrong", False), ("right", True)])
async def test_so_does_one_that_is_skipped(http, fallback, key, reaches_fallback):
    async with (
        mock(locked(Streaming([]))) as first,
        proxy({"url": first, "runtime": "llama-server"}, {**fallback.settings, "runtime": "ollama"}) as url,
    ):
        assert (await status(http, url, bearer(key), "/api/chat", foo=1) == 401) != reaches_fallback
    assert any(request.path == "/api/chat" for request, _ in fallback.requests) == reaches_fallback


async def test_a_first_back_end_that_asks_for_no_key_is_stood_in_for_whatever_the_key(http, fallback):
    async with AsyncExitStack() as first_is_up:
        first = await first_is_up.enter_async_context(mock(Streaming([])))
        async with proxy(first, fallback.settings) as url:
            await asyncio.sleep(0.3)
            await first_is_up.aclose()
            assert await status(http, url, bearer("any") | FORWARDED) == 502
            assert await status(http, url, bearer("any")) == 200


@pytest.mark.parametrize(
    ("has_key", "headers", "server", "expected"),
    [
        (False, {}, {}, 200),
        (True, {}, {}, 502),
        (False, FORWARDED, {}, 502),
        (True, FORWARDED | bearer("a key of ours"), OURS, 200),
    ],
)
async def test_one_that_was_never_seen_may_want_a_key(http, fallback, has_key, headers, server, expected):
    second = fallback.settings if has_key else fallback.settings["url"]
    async with proxy(f"http://127.0.0.1:{free_port()}", second, server=server) as url:
        assert await status(http, url, headers) == expected


@pytest.mark.parametrize(("server", "headers"), [({"host": "0.0.0.0"}, {}), ({}, FORWARDED)])
async def test_off_loopback_a_configured_key_is_not_lent_to_strangers(http, fallback, server, headers):
    async with proxy(fallback.settings, server=server) as url:
        url = url.replace("0.0.0.0", "127.0.0.1")
        assert await status(http, url, headers) == await status(http, url, headers, "/v1/embeddings") == 403
        await http.options(url + CHAT, headers=headers)
    assert [request.headers.get("Authorization") for request, _ in fallback.requests] == [None]


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
async def test_client_keys_are_required_and_go_no_further(http, fallback, path):
    async with proxy(fallback.settings["url"], server=OURS) as url:
        assert [await status(http, url, headers, path) for headers in ({}, bearer("wrong"))] == [401, 401]
        for headers in (bearer("a key of ours"), {"x-api-key": "a key of ours"}):
            assert await status(http, url, headers, path) == 200
    assert "of ours" not in json.dumps([dict(request.headers) for request, _ in fallback.requests])


@pytest.mark.parametrize(
    ("status_of_second", "headers"), [(400, {}), (403, {"Origin": "http://localhost"})], ids=["balked", "revoked"]
)
async def test_only_a_success_or_the_runtimes_own_complaint_counts_as_accepting_a_key(
    http, fallback, status_of_second, headers
):
    """The home back end answers a key with 400 before it has looked at it, or revokes it, and then goes down."""
    statuses = {"key": 200 if status_of_second == 403 else 401}

    async def home(request):
        code = statuses["key"] if "Authorization" in request.headers else 401
        return web.Response(status=code, body=b"".join(chat.stream(PROSE)), content_type="text/event-stream")

    async with (
        mock(home) as first,
        proxy(first, fallback.settings, server={"allowed_origins": ["http://localhost"]}) as url,
    ):
        for code in (statuses["key"], status_of_second, 503):
            statuses["key"] = code
            assert await status(http, url, bearer("a key") | headers) == code
    assert not fallback.requests
