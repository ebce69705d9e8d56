"""Waiting for the parts of a back end's reply."""

from dataclasses import dataclass

from garblegate.errors import ReplyTooLarge, TimedOut, UpstreamUnavailable
from garblegate.steps import Buffer, Do, Event, Failure, Head, OnTick, Steps, Tick, computed
from garblegate.wire.base import MALFORMED
from garblegate.wire.documents import LARGE_REPLY, Json, load_whole_reply, object_in
from garblegate.wire.framing import LARGEST_FRAME


@dataclass(frozen=True)
class WholeReply:
    head: Head
    body: bytes
    json: Json
    """Empty unless the body is a JSON object."""


def receive_whole(head: Head, on_tick: OnTick) -> Steps[WholeReply]:
    body = yield from receive_body(on_tick)
    document = yield from computed(lambda: _object_in_body(body), len(body) > LARGE_REPLY)
    return WholeReply(head, body, document)


def _object_in_body(body: Buffer) -> Json:
    try:
        return object_in(load_whole_reply(body))
    except MALFORMED:
        return {}


def receive_head(on_tick: OnTick) -> Steps[Head]:
    while not isinstance(event := (yield Do.RECEIVE), Head):
        yield from wait_through(event, on_tick)
    return event


def receive_bytes(on_tick: OnTick) -> Steps[bytes]:
    while not isinstance(event := (yield Do.RECEIVE), bytes):
        yield from wait_through(event, on_tick)
    return event


def receive_body(on_tick: OnTick) -> Steps[bytes]:
    body = bytearray()
    while data := (yield from receive_bytes(on_tick)):
        body += data
        if len(body) > LARGEST_FRAME:
            raise ReplyTooLarge(f"sent a reply of more than {LARGEST_FRAME >> 20} MiB")
    return bytes(body)


def wait_through(event: Event, on_tick: OnTick) -> Steps[None]:
    if isinstance(event, Failure):
        raise (TimedOut if event.timed_out else UpstreamUnavailable)(event.reason)
    if isinstance(event, Tick):
        yield from on_tick(event.now)
