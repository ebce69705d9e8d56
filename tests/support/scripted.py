"""A blocking driver for a `Planner`, whose back ends are lists of events."""

import json
from dataclasses import dataclass, field

from garblegate.adapters import RUNTIMES
from garblegate.backends.backend import Backend
from garblegate.detectors.hooks import load_plugins
from garblegate.exchange.planner import Planner
from garblegate.exchange.policy import Policy
from garblegate.exchange.router import Router
from garblegate.steps import Compute, Do, Head, RunAside, RunJob, Send
from garblegate.transports.blocking import complete
from garblegate.wire import FORMATS
from garblegate.wire.request import read_request

STREAM = Head(200, [("Content-Type", "text/event-stream")])
WHOLE = Head(200, [("Content-Type", "application/json")])


@dataclass
class Played:
    outcome: object = None
    head: Head = None
    writes: list = field(default_factory=list)
    broken: bool = False
    questions: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    unread: list = field(default_factory=list)  # how many events each attempt left behind when it was stopped

    @property
    def body(self):
        return b"".join(self.writes)

    @property
    def json(self):
        return json.loads(self.body)


def play(
    document, *replies, path="/v1/chat/completions", backends=None, headers=(), aside=None, answers=None, **policy
):
    """Each reply answers one attempt. One that has bytes but no `Head` gets that of an event stream.

    `aside` is the back end as it answers questions while a stream is open. `answers` gives the events for any other
    question of garblegate's own.
    """
    runtimes = backends if isinstance(backends, list) else ["openai"] * (backends or len(replies))
    policy.setdefault("health_checks", False)
    policy.setdefault("plugins", load_plugins())
    router = Router([Backend(f"b{n}", runtime=RUNTIMES[name]()) for n, name in enumerate(runtimes)], Policy(**policy))
    request = read_request(FORMATS[path], path, list(headers), json.dumps(document).encode())
    planner = Planner(request, router.route(request))
    played, replies, steps, answer = Played(), iter(replies), planner.run(), None
    events, asking = iter(()), False
    while True:
        try:
            command, answer = steps.send(answer), None
        except StopIteration:
            played.outcome = planner.outcome()
            return played
        if isinstance(command, Send) and command.timeout:  # a question of garblegate's own
            played.questions.append(command)
            events, asking = iter((answers or _not_found)(command)), True
        elif isinstance(command, Send):
            asking = False
            played.sent.append(command)
            events = iter(_with_head(next(replies)))
        elif command is Do.RECEIVE:
            answer = next(events, b"")
        elif command is Do.CLOSE:
            played.unread += [] if asking else [len(list(events))]
        elif command is Do.BREAK:
            played.broken = True
        elif isinstance(command, RunJob | Compute):
            answer = command.run()
        elif isinstance(command, RunAside):
            answer = complete(command.steps, {"b0": aside or _not_found})
        elif isinstance(command, Head):
            assert played.head is None
            played.head = command
        elif command is not Do.PAUSE:
            played.writes.append(command)


def _not_found(send):
    yield Head(404, [])


def _with_head(events):
    first = next((place for place, event in enumerate(events) if isinstance(event, bytes | Head)), None)
    if first is None or isinstance(events[first], Head):
        return events
    return [*events[:first], STREAM, *events[first:]]
