import asyncio
import threading

from garblegate.detectors.hooks import load_plugins
from garblegate.engines.reference import Reference
from garblegate.steps import RunJob
from garblegate.transports import jobs
from tests.support import chat
from tests.support.scripted import play
from tests.support.texts import FLOOD, PROSE


async def test_a_backlog_skips_routine_jobs_first_and_keeps_no_one_waiting():
    runner, stuck = jobs.JobPool(), threading.Event()
    waiting = [
        asyncio.create_task(runner.run(RunJob(stuck.wait, urgent=True, patience=0.2)))
        for _ in range(jobs.MOST_WAITING_ROUTINE)
    ]
    await asyncio.sleep(0)
    assert await runner.run(RunJob(lambda: 1, urgent=False)) is None
    assert await runner.run(RunJob(lambda: 1, urgent=True)) == 1
    assert await asyncio.gather(*waiting) == [None] * len(waiting)
    stuck.set()


async def test_the_most_suspicious_text_is_read_first_and_none_waits_for_ever():
    runner, gate, read = jobs.JobPool(), threading.Event(), []
    blocking = asyncio.create_task(runner.run(RunJob(gate.wait, True, priority=1, patience=5)))
    await asyncio.sleep(0.05)
    queued = [RunJob(lambda n=n: read.append(n) or n, True, n, patience=5 if n else 0.01) for n in (0.3, 0, 0.9, 0.5)]
    results = asyncio.gather(*map(runner.run, queued))
    await asyncio.sleep(0.05)
    gate.set()
    assert await results == [0.3, None, 0.9, 0.5] and await blocking and read == [0.9, 0.5, 0.3]


def test_without_its_model_the_fast_detectors_decide_and_only_an_answer_that_needed_it_says_so(caplog):
    plugins = load_plugins(Reference("./missing.gguf"))
    assert not play(chat.request(), chat.stream(FLOOD), chat.stream(PROSE), plugins=plugins).outcome.degraded
    played = play(chat.request(), chat.stream("Its aired ofthe skyy bluish, redst molec scatte."), plugins=plugins)
    assert (played.outcome.result, played.outcome.degraded) == ("served", True)
    assert played.head.get("x-garblegate-degraded") == "true"
    assert [record.levelname for record in caplog.records] == ["WARNING"]
