"""Waiting for the parts of a back end's reply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from garblegate.errors import TimedOut, UpstreamUnavailable
from garblegate.guard.messages import Do, Event, Failure, Head, Steps, Tick
from garblegate.wire.base import MALFORMED
from garblegate.wire.documents import Json, load_reply, object_in
from garblegate.wire.framing import LARGEST_FRAME

OnTick = Callable[[float], Steps[None]]
"""What to do about the time. It raises `UpstreamUnavailable` to give up."""


@dataclass(frozen=True)
class WholeReply:
    head: Head
    body: bytes

    @cached_property
    def json(self) -> Json:
        """Empty unless the body is a JSON object."""
        try:
            return object_in(load_reply(self.body))
        except MALFORMED:
            return {}


def receive_head(on_tick: OnTick) -> Steps[Head]:
    while not isinstance(event := (yield Do.RECEIVE), Head):
        yield from bear_with(event, on_tick)
    return event


def receive_bytes(on_tick: OnTick) -> Steps[bytes]:
    while not isinstance(event := (yield Do.RECEIVE), bytes):
        yield from bear_with(event, on_tick)
    return event


def receive_body(on_tick: OnTick) -> Steps[bytes]:
    body = bytearray()
    while data := (yield from receive_bytes(on_tick)):
        body += data
        if len(body) > LARGEST_FRAME:
            raise UpstreamUnavailable(f"sent a reply of more than {LARGEST_FRAME >> 20} MiB")
    return bytes(body)


def bear_with(event: Event, on_tick: OnTick) -> Steps[None]:
    if isinstance(event, Failure):
        raise (TimedOut if event.timed_out else UpstreamUnavailable)(event.reason)
    if isinstance(event, Tick):
        yield from on_tick(event.now)
