"""Carries the core's steps on the calling thread."""

import logging
import time
from collections.abc import Generator, Mapping
from typing import Any

from garblegate.steps import TICK_SECONDS, Compute, Do, Event, Head, RunAside, RunJob, Send, Steps, Tick
from garblegate.transports.upstream import BlockingUpstream

log = logging.getLogger(__name__)


def drive(steps: Steps[Any], upstreams: Mapping[str, BlockingUpstream]) -> Generator[Head | bytes | Do, None, Any]:
    """Yields what is meant for the client, and returns the steps' result. Closing it early stops the back end."""
    began = ticked = time.monotonic()
    reply: Generator[Event, None, None] | None = None
    answer: Any = None
    try:
        while True:
            try:
                command = steps.send(answer)
            except StopIteration as stop:
                return stop.value
            answer = None
            if command is Do.RECEIVE:
                if reply is None:
                    time.sleep(TICK_SECONDS)
                if reply is None or time.monotonic() - ticked >= TICK_SECONDS:
                    ticked = time.monotonic()
                    answer = Tick(ticked - began)
                else:
                    answer = next(reply, b"")
            elif command is Do.CLOSE:
                if reply:
                    reply.close()
                reply = None
            elif isinstance(command, Send):
                reply = upstreams[command.backend](command)
            elif isinstance(command, RunJob):
                answer = run_job(command)
            elif isinstance(command, RunAside):
                answer = complete(command.steps, upstreams)
            elif isinstance(command, Compute):
                command.run()
            elif command is not Do.PAUSE:
                yield command
    finally:
        if reply:
            reply.close()
        steps.close()


def complete(steps: Steps[Any], upstreams: Mapping[str, BlockingUpstream]) -> Any:
    """Runs steps that have no client, and returns their result."""
    driving = drive(steps, upstreams)
    while True:
        try:
            next(driving)
        except StopIteration as stop:
            return stop.value


def run_job(job: RunJob) -> Any:
    """A job that fails counts as skipped."""
    try:
        return job.run()
    except Exception:
        log.exception("A detector's job failed")
        return None
