import asyncio
import threading

from garblegate.detectors.hooks import load_plugins
from garblegate.engines.reference import Reference
from garblegate.steps import RunJob
from garblegate.transports import jobs
from tests.support import chat
from tests.support.scripted import play
from tests.support.texts import FLOOD, PROSE


async def test_a_backlog_skips_routine_jobs_first_and_keeps_no_one_waiting(monkeypatch):
    monkeypatch.setattr(jobs, "LONGEST_WAIT", 0.2)
    runner, stuck = jobs.JobPool(), threading.Event()
    waiting = [
        asyncio.create_task(runner.run(RunJob(stuck.wait, urgent=True))) for _ in range(jobs.MOST_WAITING_ROUTINE)
    ]
    await asyncio.sleep(0)
    assert await runner.run(RunJob(lambda: 1, urgent=False)) is None
    assert await runner.run(RunJob(lambda: 1, urgent=True)) == 1
    assert await asyncio.gather(*waiting) == [None] * len(waiting)
    stuck.set()


def test_without_its_model_the_fast_detectors_decide_and_the_record_says_so(caplog):
    played = play(
        chat.request(), chat.stream(FLOOD), chat.stream(PROSE), plugins=load_plugins(Reference("./missing.gguf"))
    )
    assert (played.outcome.result, played.outcome.degraded) == ("rescued", True)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
