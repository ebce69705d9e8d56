import asyncio
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from garblegate import testing
from garblegate.detectors import Finding
from tests.support import chat
from tests.support.cli import garblegate
from tests.support.judging import detector, run
from tests.support.runtimes import garblegate_serve
from tests.support.servers import Streaming, mock
from tests.support.texts import PROSE, pieces

ROOT = Path(__file__).parents[2]
Shouting = runpy.run_path(ROOT / "examples/shouting/garblegate_shouting.py")["Shouting"]
SDK = """
import sys, garblegate, openai
client = garblegate.protect(openai.OpenAI(base_url=sys.argv[1], api_key="none"), reference=False)
client.chat.completions.create(model="m", messages=[])
"""


def test_the_kit_plays_a_text_through_a_detector():
    assert testing.assert_cut(Shouting, PROSE.upper()).code == "shouting"
    testing.assert_passes(Shouting, PROSE)
    testing.assert_passes(Shouting, PROSE.upper(), prompt="Answer in capital letters.")


def test_the_kit_finds_a_detector_that_raises_or_remembers_other_texts():
    seen = []
    for faulty in (
        lambda text: 1 / 0,
        lambda text: seen.append(1) or (Finding("odd", "is odd", 0) if len(seen) > 30 else None),
    ):
        with pytest.raises(AssertionError):
            testing.play(detector(faulty), PROSE)


def test_a_slow_detector_is_named(caplog):
    run(pieces(PROSE[:128]), detectors=[detector(lambda text: time.sleep(0.025))])
    assert len(caplog.messages) == 1 and "custom" in caplog.text


async def test_installing_a_plugin_makes_it_active_everywhere(tmp_path, monkeypatch):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", site, ROOT / "examples/shouting"]
    await asyncio.to_thread(subprocess.check_call, install, timeout=300)
    monkeypatch.setenv("PYTHONPATH", str(site))
    (rows := tmp_path / "rows.jsonl").write_text(json.dumps({"text": PROSE.upper()}))
    (config := tmp_path / "lenient.toml").write_text("[detectors.options.shouting]\nlimit = 5000")
    assert "garblegate-shouting 1.0" in garblegate("plugins").stdout
    assert "false cut by shouting" in garblegate("eval", rows, "--no-reference").stdout
    assert "false cut by" not in garblegate("eval", rows, "--no-reference", "--config", config).stdout

    def through_proxy_and_sdk(upstream):
        with garblegate_serve("--upstream", upstream, "--no-reference") as url:
            assert httpx.post(url + "/v1/chat/completions", json=chat.request()).json()["error"]["code"] == "shouting"
        assert (
            "all in capitals"
            in subprocess.run([sys.executable, "-c", SDK, upstream], capture_output=True, text=True, timeout=120).stderr
        )

    async with mock(Streaming(chat.stream(PROSE.upper()))) as upstream:
        await asyncio.to_thread(through_proxy_and_sdk, upstream)


def test_a_plugin_that_fails_at_import_is_named_and_contained(tmp_path):
    (tmp_path / "broken.py").write_text("raise RuntimeError('no licence')")
    (about := tmp_path / "broken-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: broken\nVersion: 1")
    (about / "entry_points.txt").write_text("[garblegate]\nbroken = broken")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    listed = garblegate("plugins", env=environment)
    assert listed.returncode == 1 and "no licence" in listed.stdout
    scanned = garblegate("scan", "-", "--no-reference", input=PROSE, env=environment)
    assert scanned.returncode == 0 and "plugin broken failed" in scanned.stderr
