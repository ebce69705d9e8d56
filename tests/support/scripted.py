"""A blocking driver for `Exchange`, whose back ends are lists of events."""

import json
from dataclasses import dataclass, field

from garblegate.adapters.recognition import RUNTIMES
from garblegate.detectors import Job
from garblegate.detectors.hooks import load_panel
from garblegate.drivers.blocking import complete
from garblegate.guard.backend import Backend
from garblegate.guard.exchange import Exchange
from garblegate.guard.messages import Aside, Compute, Do, Head, Send
from garblegate.guard.policy import Policy
from garblegate.guard.watch import Pause
from garblegate.wire import FORMATS

STREAM = Head(200, [("Content-Type", "text/event-stream")])
WHOLE = Head(200, [("Content-Type", "application/json")])


@dataclass
class Played:
    outcome: object
    head: Head = None
    writes: list = field(default_factory=list)
    broken: bool = False
    sent: list = field(default_factory=list)
    unread: list = field(default_factory=list)  # how many events each attempt left behind when it was stopped

    @property
    def body(self):
        return b"".join(self.writes)

    @property
    def json(self):
        return json.loads(self.body)


def play(document, *replies, path="/v1/chat/completions", backends=None, headers=(), aside=None, **policy):
    """Each reply answers one attempt. One that has bytes but no `Head` gets that of an event stream.

    `aside` is the back end as it answers questions while a stream is open.
    """
    runtimes = backends if isinstance(backends, list) else ["openai"] * (backends or len(replies))
    policy.setdefault("health_checks", False)
    policy.setdefault("panel", load_panel())
    policy = Policy([Backend(f"b{n}", runtime=RUNTIMES[name]()) for n, name in enumerate(runtimes)], **policy)
    exchange = Exchange(FORMATS[path].read_request(path, list(headers), json.dumps(document).encode()), policy)
    played, replies, steps, answer = Played(exchange.outcome), iter(replies), exchange.run(), None
    events, asking = iter(()), False
    while True:
        try:
            command, answer = steps.send(answer), None
        except StopIteration:
            return played
        if isinstance(command, Send) and command.timeout:  # a question of garblegate's own
            events, asking = iter([Head(404, [])]), True
        elif isinstance(command, Send):
            asking = False
            played.sent.append(command)
            events = iter(_with_head(next(replies)))
        elif command is Do.RECEIVE:
            answer = next(events, b"")
        elif command is Do.ABORT:
            played.unread += [] if asking else [len(list(events))]
        elif command is Do.BREAK:
            played.broken = True
        elif isinstance(command, Job | Compute):
            answer = command.run()
        elif isinstance(command, Aside):
            answer = complete(command.steps, {"b0": aside or _not_found})
        elif isinstance(command, Head):
            assert played.head is None
            played.head = command
        elif not isinstance(command, Pause):
            played.writes.append(command)


def _not_found(send):
    yield Head(404, [])


def _with_head(events):
    first = next((place for place, event in enumerate(events) if isinstance(event, bytes | Head)), None)
    if first is None or isinstance(events[first], Head):
        return events
    return [*events[:first], STREAM, *events[first:]]
