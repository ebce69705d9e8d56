"""Runs detectors' slow work off the event loop, and skips it rather than keep a stream waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from garblegate.forks import renew_after_fork
from garblegate.steps import RunJob
from garblegate.transports.blocking import run_job

LONGEST_WAIT = 1.0  # seconds that a stream is kept waiting
MOST_WAITING = 8  # about as many as the reference model reads in that time
MOST_WAITING_ROUTINE = 3  # which leaves room for the urgent ones


class JobPool:
    def __init__(self) -> None:
        self.on_skip: Callable[[], object] = lambda: None
        self._open_pool()
        renew_after_fork(self)

    def after_fork(self) -> None:
        self._open_pool()  # the inherited one counts on idle threads that are gone

    def _open_pool(self) -> None:
        self._threads = ThreadPoolExecutor(MOST_WAITING, "garblegate-job")
        self._waiting: set[Future[Any]] = set()

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    async def run(self, job: RunJob) -> Any:
        if (result := await self._run(job)) is None:
            self.on_skip()
        return result

    async def _run(self, job: RunJob) -> Any:
        if len(self._waiting) >= (MOST_WAITING if job.urgent else MOST_WAITING_ROUTINE):
            return None
        work = self._threads.submit(run_job, job)
        self._waiting.add(work)
        work.add_done_callback(self._waiting.discard)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(work), LONGEST_WAIT)
        except TimeoutError:
            return None
