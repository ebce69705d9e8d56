import asyncio
import threading

from garblegate.detectors import Job
from garblegate.detectors.hooks import load_panel
from garblegate.drivers import jobs
from garblegate.reference import Reference
from tests.support import chat
from tests.support.scripted import play
from tests.support.texts import FLOOD, PROSE


async def test_a_backlog_skips_routine_jobs_first_and_keeps_no_one_waiting(monkeypatch):
    monkeypatch.setattr(jobs, "LONGEST_WAIT", 0.2)
    runner, stuck = jobs.Jobs(), threading.Event()
    waiting = [asyncio.create_task(runner.run(Job(stuck.wait, print))) for _ in range(jobs.MOST_WAITING_ROUTINE)]
    await asyncio.sleep(0)
    assert await runner.run(Job(lambda: 1, print, urgent=False)) is None
    assert await runner.run(Job(lambda: 1, print)) == 1
    assert await asyncio.gather(*waiting) == [None] * len(waiting)
    stuck.set()


def test_without_its_model_the_fast_detectors_decide_and_the_record_says_so(caplog):
    played = play(chat.request(), chat.stream(FLOOD), chat.stream(PROSE), panel=load_panel(Reference("./missing.gguf")))
    assert (played.outcome.result, played.outcome.degraded) == ("rescued", True)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
