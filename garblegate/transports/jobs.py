"""Runs detectors' slow work off the event loop, and skips it rather than keep a stream waiting too long."""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import PriorityQueue
from typing import Any

from garblegate.forks import renew_after_fork
from garblegate.steps import RunJob
from garblegate.transports.blocking import run_job

MOST_WAITING = 8  # jobs with no priority, each on a thread of its own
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
        self._one_thread = ThreadPoolExecutor(1, "garblegate-queue")
        self._queue: PriorityQueue[tuple[float, int, RunJob, Future[Any]]] = PriorityQueue()
        self._queued: set[Future[Any]] = set()
        """With the one that is running."""
        self._arrivals = itertools.count()

    @property
    def backlog(self) -> int:
        return len(self._waiting) + len(self._queued)

    async def run(self, job: RunJob) -> Any:
        if (result := await self._run(job)) is None and (job.urgent or job.priority is None):
            self.on_skip()
        return result

    async def _run(self, job: RunJob) -> Any:
        work = self._start(job) if job.priority is None else self._enqueue(job, job.priority)
        try:
            return work and await asyncio.wait_for(asyncio.wrap_future(work), job.patience)
        except TimeoutError:
            return None

    def _start(self, job: RunJob) -> Future[Any] | None:
        if len(self._waiting) >= (MOST_WAITING if job.urgent else MOST_WAITING_ROUTINE):
            return None
        work = self._threads.submit(run_job, job)
        self._waiting.add(work)
        work.add_done_callback(self._waiting.discard)
        return work

    def _enqueue(self, job: RunJob, priority: float) -> Future[Any] | None:
        if self._queued and not job.urgent:
            return None
        self._queued.add(work := Future[Any]())
        self._queue.put((-priority, next(self._arrivals), job, work))
        self._one_thread.submit(self._run_most_pressing)
        return work

    def _run_most_pressing(self) -> None:
        """It is called once for each job, and takes whichever is first by then."""
        *_, job, work = self._queue.get_nowait()
        is_wanted = work.set_running_or_notify_cancel()
        result = run_job(job) if is_wanted else None
        self._queued.discard(work)  # first, since its text may ask for the next at once
        if is_wanted:
            work.set_result(result)
