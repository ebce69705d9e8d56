import asyncio
import json
import logging

import aiohttp
import httpx
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from garblegate.proxy.history import MOST_INCIDENTS
from garblegate.proxy.logs import JsonLines, Readable
from tests.support import chat
from tests.support.runtimes import garblegate_serve
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE

CHAT = "/v1/chat/completions"
DEAD = "http://127.0.0.1:1"


async def test_metrics_and_the_outcome_log_follow_a_rescue(http, tmp_path):
    server = {"outcome_log": tmp_path / "outcomes.jsonl"}
    async with (
        mock(Streaming(chat.stream(FLOOD))) as bad,
        mock(Streaming(chat.stream(PROSE))) as good,
        proxy(bad, good, server=server) as url,
    ):
        response = await http.post(url + CHAT, json=chat.request(stream=True))
        await response.read()
        await asyncio.sleep(0.05)
        families = text_string_to_metric_families(await (await http.get(url + "/garblegate/metrics")).text())
    samples = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert (
        samples["garblegate_requests_total", "rescued"] == samples["garblegate_cuts_total", "b0", "loop", "guard"] == 1
    )
    assert (
        samples["garblegate_first_token_delay_seconds_count",] == 1 and samples["garblegate_wasted_tokens_total",] > 0
    )
    logged = server["outcome_log"].read_text()
    record = json.loads(logged)
    assert (record["version"], record["id"], record["result"]) == (
        1,
        response.headers["x-garblegate-request-id"],
        "rescued",
    )
    assert "@@" not in logged and "sky" not in logged


async def test_only_so_many_incidents_are_kept(http):
    async with mock(Streaming(chat.stream("!" * 40))) as bad, proxy(bad, repairs=[]) as url:
        for _ in range(MOST_INCIDENTS + 5):
            await (await http.post(url + CHAT, json=chat.request())).read()
        state = await (await http.get(url + "/garblegate/state")).json()
    assert (len(state["incidents"]), state["totals"]["cut"]) == (MOST_INCIDENTS, MOST_INCIDENTS + 5)


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {}, 200),
        (None, {"X-Forwarded-For": "192.0.2.1"}, 403),
        (None, {"Origin": "https://page.example"}, 403),
        ("long secret", {}, 401),
        ("long secret", {"Authorization": "Bearer wrong"}, 401),
        ("long secret", {"Authorization": "Bearer long secret"}, 200),
        ("long secret", {"Authorization": "Basic Omxvbmcgc2VjcmV0"}, 200),
    ],
)
async def test_who_may_read_our_own_routes(http, token, headers, status):
    async with proxy(DEAD, server={"token": token}) as url:
        for route in ("", "state", "metrics"):
            response = await http.get(f"{url}/garblegate/{route}", headers=headers)
            assert response.status == status and "Access-Control-Allow-Origin" not in response.headers
        assert [
            (await http.get(f"{url}/garblegate/{route}", headers=headers)).status for route in ("live", "ready")
        ] == [200] * 2


def test_text_from_elsewhere_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "a\nERROR \x1b[2J", "levelname": "INFO"})
    assert Readable().format(record).isprintable()
    assert json.loads(JsonLines().format(record))["message"] == record.msg


async def test_sigterm_lets_a_running_stream_finish():
    async def slowly(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        if request.method == "POST":
            await response.prepare(request)
            for frame in chat.stream(PROSE):
                await response.write(frame)
                await asyncio.sleep(0.02)
        return response

    def stream_through_a_stop(upstream):
        with garblegate_serve("--upstream", upstream, "--no-reference") as url:
            with httpx.stream("POST", url + CHAT, json=chat.request(stream=True)) as response:
                url.process.terminate()
                body = response.read()
            return body, url.process.wait(10)

    async with mock(slowly) as upstream:
        assert await asyncio.to_thread(stream_through_a_stop, upstream) == (b"".join(chat.stream(PROSE)), 0)


async def test_a_stream_that_outlasts_the_deadline_is_broken_not_finished(http):
    async with mock(Streaming(chat.deltas(PROSE), hang=True)) as upstream:
        async with proxy(upstream, server={"shutdown_timeout": 0.1}) as url:
            response = await http.post(url + CHAT, json=chat.request(stream=True))
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
