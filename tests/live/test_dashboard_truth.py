"""The dashboard must not show bad as good. A real browser looks at it, and mocks make the faults."""

import asyncio
import json
import signal

import pytest
from playwright.async_api import async_playwright, expect

from garblegate.backends import backend, health
from garblegate.proxy import history
from tests.live.test_dashboard import OFFLINE
from tests.support import chat
from tests.support.formats import CALLS
from tests.support.models import KNOWING, Model
from tests.support.runtimes import garblegate_serve, program
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, OTHER_PROSE, PROSE

CHAT = "/v1/chat/completions"
WITHIN = {"timeout": 15_000}


@pytest.fixture
async def page():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        page, problems = await browser.new_page(locale="en-GB"), []
        page.on("pageerror", problems.append)
        yield page
        assert not problems


async def ask(http, url, prompt="Why?", **fields):
    response = await http.post(url + CHAT, json=chat.request(prompt, stream=True, **fields))
    await response.read()
    return response.headers["x-garblegate-request-id"]


async def test_an_idle_back_ends_true_state_shows_within_15_seconds_and_nothing_is_generated(page):
    models = [Model() for _ in range(4)]
    async with mock(models[0]) as a, mock(models[1]) as b, mock(models[2]) as c, mock(models[3]) as d:
        async with proxy(a, b, c, d) as url:
            await page.goto(url + "/garblegate/")
            badges = page.locator(".backends .badge")
            await expect(badges).to_have_text(["in rotation"] * 4, **WITHIN)
            models[0].is_dead, models[1].is_hanging, models[2].status, models[3].status = True, True, 401, 500
            await expect(badges).to_have_text(["unreachable", "not answering", "wants a key", "failing"], **WITHIN)
            for model in models:
                model.is_dead, model.is_hanging, model.status = False, False, 200
            await expect(badges).to_have_text(["in rotation"] * 4, **WITHIN)
    assert not any(model.generations for model in models)


async def test_a_back_end_that_is_out_says_why_and_an_incident_keeps_what_was_known(page, http, monkeypatch):
    monkeypatch.setattr(health, "LONGEST_BACK_OFF", 0.2)
    monkeypatch.setattr(backend, "POLL_SECONDS", 0.2)
    model = Model(lambda asked: "." * 99, "llamacpp", ["old.gguf"])
    async with mock(model) as upstream, proxy(upstream, health_checks=True, repairs=[]) as url:
        await page.goto(url + "/garblegate/")
        for words in ("Out since", "repetition_loop", "What to do", "NaN"):
            await expect(page.locator(".backends")).to_contain_text(words, **WITHIN)
        await expect(page.get_by_text("No garbage so far")).to_have_count(0)
        request_id = await ask(http, url)
        model.say, model.models = lambda asked: KNOWING, ["new.gguf"]
        await expect(page.locator(".backends .badge")).to_have_text("in rotation", **WITHIN)
        await expect(page.locator(".backends")).to_contain_text("new.gguf")
        await page.goto(f"{url}/garblegate/#{request_id}")
        await expect(page.locator(".cause")).to_contain_text("NaN")


async def test_observing_counts_what_would_have_been_cut_and_clients_that_leave_are_counted(page, http):
    backend = Streaming(chat.stream(FLOOD))
    async with mock(backend) as upstream, proxy(upstream, mode="observe") as url:
        for _ in range(5):
            await ask(http, url)
        backend.frames, backend.hang = chat.deltas(PROSE), True
        (await http.post(url + CHAT, json=chat.request(stream=True))).close()
        await page.goto(url + "/garblegate/")
        for tile, count in (("observed", "5"), ("served", "0"), ("abandoned", "1")):
            await expect(page.locator(f".totals .{tile} dd").first).to_have_text(count)
        await expect(page.locator(".incidents .badge")).to_have_text(["observed"] * 5)
        await expect(page.locator(".backends .badge")).to_have_text("in rotation")


async def test_any_recent_request_is_found_and_the_list_keeps_its_place_and_its_facts(page, http, monkeypatch):
    monkeypatch.setattr(history, "MOST_INCIDENTS", 3)
    texts = {"good": PROSE, "flood": FLOOD, "blank": "", "stray": PROSE.replace("air", "a空ir")}
    async with mock(Model(lambda asked: texts.get(asked["model"], ""))) as upstream:
        async with proxy({"url": upstream, "name": None}, repairs=[]) as url:
            ids = {model: await ask(http, url, model=model) for model in texts}
            await page.set_viewport_size({"width": 360, "height": 740})
            await page.goto(url + "/garblegate/")
            rows = page.locator(".incidents a")
            await expect(rows.locator(".badge")).to_have_text(["warned", "cut", "cut"])
            await expect(rows.first.locator("time")).to_be_visible()
            assert len((await rows.first.locator("time").inner_text()).split()) == 3  # a day, a month and a time
            assert await rows.first.locator(".where").evaluate("node => node.scrollWidth <= node.clientWidth")
            await expect(rows.first).to_contain_text(upstream.removeprefix("http://"))
            await page.get_by_label("Request id").fill(ids["good"])
            await expect(rows.locator(".badge")).to_have_text(["served"])
            await page.get_by_label("Request id").fill("")
            for label, choice in (("Filter by model", "blank"), ("Filter by code", "empty_output")):
                await page.get_by_label(label).select_option(choice)
                await expect(rows.locator(".id")).to_have_text([ids["blank"]])
                await page.get_by_label(label).select_option("")
            await expect(rows).to_have_count(3)

            await rows.nth(1).focus()
            await page.keyboard.press("Enter")
            await expect(page.locator("h1")).to_have_text("Empty output")
            await page.keyboard.press("Escape")
            await expect(page.locator(f"#incident-{ids['blank']}")).to_be_focused()
            await page.keyboard.press("Enter")
            await expect(page.locator(".cause")).to_be_visible()
            for number in range(3):
                await ask(http, url, f"Why {number}?", model="flood")
            await asyncio.sleep(2.5)  # one refresh
            await expect(page.locator(".cause")).to_be_visible()


async def test_every_attempt_is_shown_at_its_garbage_and_a_call_is_saved_with_its_text(page, http):
    hebrew = "השמיים כחולים כי האוויר מפזר את האור הכחול. "
    first = Streaming(
        chat.stream(f"{PROSE} {OTHER_PROSE}".replace(", ", ",\n\n").replace(". ", ".\n\n") + " \t" * 1200)
    )
    second = Streaming(CALLS["chat"]([("save", {"text": hebrew * 30})]))
    async with mock(first) as one, mock(second) as other, proxy(one, other, repairs=[]) as url:
        response = await http.post(url + CHAT, json=chat.request())
        await page.goto(f"{url}/garblegate/#{response.headers['x-garblegate-request-id']}")
        await expect(page.locator("h2")).to_contain_text(["in the answer, from b0", "in a tool call, from b1"])
        outputs = page.locator(".output")
        await expect(outputs.first.locator(".garbage")).to_contain_text("→")
        assert await outputs.first.evaluate("node => node.scrollTop") > 0
        assert await outputs.last.evaluate("node => getComputedStyle(node).unicodeBidi") == "plaintext"
        async with page.expect_download() as download:
            await page.get_by_role("button", name="Save as garbage").last.click()
        row = json.loads((await (await download.value).path()).read_bytes())
        assert row["channel"] == "tool" and hebrew in row["text"]


async def test_a_frozen_proxy_and_a_refused_token_are_named(page):
    async with mock(Model()) as upstream:
        with garblegate_serve("--upstream", upstream, "--no-reference") as url:
            await page.goto(url + "/garblegate/")
            await expect(page.locator("#status")).to_contain_text("Guarding")
            url.process.send_signal(signal.SIGSTOP)
            try:
                await expect(page.locator("#status")).to_contain_text("not answering", **WITHIN)
            finally:
                url.process.send_signal(signal.SIGCONT)
            await page.route("**/state", lambda route: route.fulfill(status=401))
            await expect(page.locator("#status")).to_contain_text("wants its token", **WITHIN)
