"""Carries the core's steps on asyncio."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from garblegate.steps import TICK_SECONDS, Command, Compute, Do, Failure, Head, RunAside, RunJob, Send, Steps, Tick
from garblegate.transports.jobs import JobPool
from garblegate.transports.upstream import Call, Reply, Upstream

REST_SECONDS = 0.16  # about one block of a busy back end's text
OPENING_READS = 10  # so that the first words are not delayed
LONGEST_TURN = 0.005  # seconds that one request works before it lets the others run
TURNS_TO_SEND = 2  # of the event loop: one starts the request, and in the next aiohttp writes it


class AsyncDriver:
    def __init__(self, steps: Steps[Any], upstreams: Mapping[str, Upstream], jobs: JobPool) -> None:
        self._jobs = jobs
        self._steps = steps
        self._upstreams = upstreams
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()
        self._next_tick = self._began + TICK_SECONDS
        self._opening: asyncio.Task[Reply] | None = None
        self._upstream: Upstream | None = None
        self._reply: Reply | None = None
        self._reads = 0
        self._result: Any = None
        self._paused_at = 0.0

    async def run(self) -> AsyncGenerator[Head | bytes | Do]:
        """Yields what is meant for the client. Closing it early stops the back end."""
        try:
            command = self._advance(None)
            while command is not None:
                if command is Do.RECEIVE:
                    spent = self._reply and self._reply.is_spent()
                    command = self._advance(b"") if spent else await self._receive()
                elif isinstance(command, (bytes, Head)) or command is Do.BREAK:
                    yield command
                    command = self._advance(None)
                else:
                    command = self._advance(await self._obey(command))
        finally:
            self._abort()
            self._steps.close()

    async def complete(self) -> Any:
        """Runs steps that have no client, and returns their result."""
        async for _ in self.run():
            pass
        return self._result

    def _advance(self, event: Any) -> Command | None:
        try:
            return self._steps.send(event)
        except StopIteration as stop:
            self._result = stop.value
            return None

    async def _obey(self, command: Send | RunJob | RunAside | Compute | Do) -> Any:
        if isinstance(command, RunJob):
            return await self._jobs.run(command)
        if isinstance(command, RunAside):
            return await AsyncDriver(command.steps, self._upstreams, self._jobs).complete()
        if isinstance(command, Send):
            await self._send(command)
        elif isinstance(command, Compute):
            await asyncio.to_thread(command.run)
        elif command is Do.PAUSE:
            if time.monotonic() - self._paused_at > LONGEST_TURN:
                await asyncio.sleep(0)
                self._paused_at = time.monotonic()
        else:
            self._abort()
        return None

    async def _send(self, send: Send) -> None:
        self._upstream, self._reads = self._upstreams[send.backend], 0
        call = Call(send.method, send.path, send.headers, send.body, may_rest=send.is_busy)
        self._opening = asyncio.create_task(self._upstream.open(call))
        for _ in range(TURNS_TO_SEND):  # what the steps do next then overlaps the back end's work
            await asyncio.sleep(0)

    async def _receive(self) -> Command | None:
        """Bring events until the exchange wants something else. One timer serves them all: timers are costly."""
        timer = asyncio.timeout_at(self._next_tick)
        try:
            async with timer:
                if self._reply is None:
                    self._reply = await (asyncio.shield(self._opening) if self._opening else asyncio.Future())
                    if (command := self._advance(self._reply.head)) is not Do.RECEIVE:
                        return command
                reply = self._reply
                while True:
                    # Waking for each token costs more than judging it. Streams wake together, to share warm caches.
                    self._reads += 1
                    if reply.rest and self._reads > OPENING_READS:
                        reply.rest(REST_SECONDS - self._clock() % REST_SECONDS)
                    data = await reply.read()
                    if (command := self._advance(data)) is not Do.RECEIVE:
                        return command
        except Exception as error:
            if timer.expired():
                self._next_tick = self._clock() + TICK_SECONDS
                return self._advance(Tick(self._clock() - self._began))
            if reason := self._upstream and self._upstream.explain(error):
                return self._advance(Failure(reason))
            raise

    def _abort(self) -> None:
        opening, self._opening, self._reply = self._opening, None, None
        if opening and not opening.cancel() and not opening.cancelled() and not opening.exception():
            opening.result().close()
