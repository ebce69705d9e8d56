import json
from pathlib import Path

import httpx
from playwright.sync_api import expect, sync_playwright

from garblegate.evaluation.rows import read_rows
from tests.support import chat
from tests.support.runtimes import garblegate_serve, llama_server, program

ATTACK = "<script>window.owned = true</script><img src=x onerror='window.owned = true'>"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_a_real_rescue_on_the_dashboard(healthy_llama, tmp_path):
    # The corrupt model is made to say the markup first, by a grammar that the healthy one can also follow.
    request = chat.request(
        "Why is the sky blue?",
        grammar=f"root ::= {json.dumps(ATTACK)} ([ \\n]+ [a-zA-Z]+ [,.]?){{30,}}",
        max_tokens=110,
        temperature=0,
    )
    (config := tmp_path / "garblegate.toml").write_text("[policy]\nhealth_checks = false")
    with (
        llama_server("no_attention") as corrupt,
        garblegate_serve(
            "--upstream", corrupt, "--fallback", healthy_llama, "--no-reference", "--config", config
        ) as url,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE).new_page()
        problems, asked = [], []
        page.on("pageerror", problems.append)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url + "/garblegate")
        expect(page.get_by_text("No requests yet")).to_be_visible()

        response = httpx.post(url + "/v1/chat/completions", json=request, timeout=120)
        assert (response.status_code, response.headers["x-garblegate-attempts"]) == (200, "2")
        expect(page.locator(".totals .rescued dd").first).to_have_text("1")

        page.locator(".incidents a").focus()
        page.keyboard.press("Enter")
        expect(page.locator(".output")).to_contain_text("<script>")
        expect(page.locator(".score.decisive polyline")).to_have_count(1)
        expect(page.locator(".attempts .badge")).to_have_text(["cut", "served"])
        with page.expect_download() as download:
            page.get_by_role("button", name="Save as garbage").click()
        (row,) = read_rows(Path(download.value.path()))
        assert row.text.startswith("<script>") and row.onset is not None

        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.get_by_role("button", name="Dark theme").click()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        page.keyboard.press("Escape")
        expect(page.locator(".incidents a")).to_be_visible()

        assert page.evaluate("window.owned") is None and not problems
        assert all(address.startswith((url, "blob:")) for address in asked)
