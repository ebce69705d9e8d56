"""Runs back ends' upkeep where no request waits for it."""

import asyncio
import threading
from collections.abc import Iterable, Mapping

from garblegate.backends.polling import Polling
from garblegate.backends.upkeep import Upkeep
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.blocking import complete
from garblegate.transports.jobs import JobPool
from garblegate.transports.upstream import BlockingUpstream, Upstream


def start_on_threads(due: Iterable[Upkeep | Polling], upstreams: Mapping[str, BlockingUpstream]) -> None:
    for upkeep in due:
        threading.Thread(target=complete, args=(upkeep.run(), upstreams), name="garblegate-checks", daemon=True).start()


class UpkeepTasks:
    def __init__(self, jobs: JobPool) -> None:
        self._jobs = jobs
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, due: Iterable[Upkeep | Polling], upstreams: Mapping[str, Upstream]) -> None:
        for upkeep in due:
            task = asyncio.create_task(AsyncDriver(upkeep.run(), upstreams, self._jobs).complete())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
