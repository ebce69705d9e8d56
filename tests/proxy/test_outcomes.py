"""Recording an outcome never costs an answer."""

import json
import shutil

import pytest

import garblegate
from garblegate.exchange.outcome import Outcome
from garblegate.proxy.logs import OutcomeLog
from tests.support import chat
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import FLOOD, PROSE, pieces


def ids_in(path):
    return [json.loads(line)["id"] for line in path.read_text().splitlines()]


def broken_callback(outcome):
    raise RuntimeError("the billing database is down")


async def test_good_requests_are_answered_and_logged_after_the_logs_folder_is_removed(http, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    ids = []
    async with (
        mock(Streaming(chat.stream(PROSE))) as upstream,
        proxy(upstream, server={"outcome_log": folder / "outcomes.jsonl"}) as url,
    ):
        shutil.rmtree(folder)
        for _ in range(4):
            response = await http.post(url + "/v1/chat/completions", json=chat.request(stream=True))
            assert await response.read() == b"".join(chat.stream(PROSE))
            ids.append(response.headers["x-garblegate-request-id"])
    assert ids_in(folder / "outcomes.jsonl") == ids


def test_a_log_that_cannot_be_written_says_so_once_and_recovers(tmp_path, caplog):
    (folder := tmp_path / "logs").mkdir()
    outcome_log = OutcomeLog(folder / "outcomes.jsonl")
    shutil.rmtree(folder)
    folder.write_text("a file in the folder's place")
    for _ in range(3):
        outcome_log.write(Outcome(result="served", format="text"))
    assert [record.levelname for record in caplog.records] == ["ERROR"]

    folder.unlink()
    outcome_log.write(kept := Outcome(result="served", format="text"))
    assert ids_in(folder / "outcomes.jsonl") == [kept.id]
    assert caplog.messages[-1].endswith("Records dropped: 3")


def test_the_log_follows_a_rotation(tmp_path):
    outcome_log = OutcomeLog(path := tmp_path / "outcomes.jsonl")
    outcome_log.write(first := Outcome(result="served", format="text"))
    rotated = path.rename(tmp_path / "outcomes.1")
    outcome_log.write(second := Outcome(result="served", format="text"))
    assert (ids_in(rotated), ids_in(path)) == ([first.id], [second.id])


async def test_a_callback_that_raises_costs_no_text(caplog):
    async def produce():
        for piece in pieces(PROSE):
            yield piece

    options = {"reference": False, "on_outcome": broken_callback}
    assert "".join(garblegate.guarded(pieces(PROSE), **options)) == PROSE
    assert "".join([piece async for piece in garblegate.guarded(produce(), **options)]) == PROSE
    assert caplog.text.count("on_outcome failed") == 2


def test_a_callback_that_raises_hides_no_cut():
    with pytest.raises(garblegate.GarbledOutput):
        list(garblegate.guarded(pieces(FLOOD), reference=False, on_outcome=broken_callback))
