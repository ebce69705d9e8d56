"""Carries the core's steps on the calling thread."""

import time
from collections.abc import Generator, Mapping
from typing import Any

from garblegate.detectors.api import Job
from garblegate.drivers.upstream import BlockingUpstream
from garblegate.guard.blocking import run_job
from garblegate.guard.messages import Aside, Compute, Do, Event, Head, Send, Steps, Tick
from garblegate.guard.watch import Pause


def drive(steps: Steps[Any], upstreams: Mapping[str, BlockingUpstream]) -> Generator[Head | bytes | Do, None, Any]:
    """Yields what is meant for the client, and returns the steps' result. Closing it early stops the back end."""
    began = ticked = time.monotonic()
    reply: Generator[Event, None, None] | None = None
    answer: Any = None
    try:
        while True:
            try:
                command, answer = steps.send(answer), None
            except StopIteration as stop:
                return stop.value
            if command is Do.RECEIVE:
                if reply is None:
                    time.sleep(1)
                if reply is None or time.monotonic() - ticked >= 1:
                    answer = Tick((ticked := time.monotonic()) - began)
                else:
                    answer = next(reply, b"")
            elif command is Do.ABORT:
                if reply:
                    reply.close()
                reply = None
            elif isinstance(command, Send):
                reply = upstreams[command.backend](command)
            elif isinstance(command, Job):
                answer = run_job(command)
            elif isinstance(command, Aside):
                answer = complete(command.steps, upstreams)
            elif isinstance(command, Compute):
                command.run()
            elif not isinstance(command, Pause):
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
