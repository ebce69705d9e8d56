import itertools
import json

import pytest

from garblegate.guard.messages import Head, Tick
from tests.support import chat
from tests.support.scripted import play
from tests.support.texts import OTHER_PROSE, PROSE

FRAMES = chat.stream(PROSE)


def slots(*paces, wrapped=True):
    """llama-server's `/slots`, where each generation gains so many tokens between two looks."""
    looks = itertools.count()

    def answer(send):
        look = next(looks)
        counts = [{"n_decoded": 3 + look * pace} for pace in paces]
        busy = [
            {"is_processing": True, "id_task": n, "next_token": [c] if wrapped else c} for n, c in enumerate(counts)
        ]
        yield Head(200, [])
        yield json.dumps([{"is_processing": False}, *busy]).encode()

    return answer


def replying(body):
    def answer(send):
        yield from (Head(200, []), body)

    return answer


def pausing(aside, after=3, seconds=30, **fields):
    first = [*FRAMES[:after], *map(Tick, range(1, seconds + 1)), *FRAMES[after:]]
    request = chat.request(stream=True, **fields)
    return play(request, first, chat.stream(OTHER_PROSE), backends=["llama-server"] * 2, aside=aside, keep_alive=99)


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_model_that_writes_on_while_nothing_is_sent_is_cut(wrapped):
    played = pausing(slots(40, 50, wrapped=wrapped), seconds=8)
    verdict = played.outcome.verdict
    assert (verdict.code, verdict.onset, verdict.evidence.text) == ("withheld_output", 8, PROSE[:8])
    assert chat.shown(played.body) == OTHER_PROSE


@pytest.mark.parametrize(
    ("aside", "options"),
    [
        pytest.param(slots(1), {}, id="slowed by another's long prompt"),
        pytest.param(slots(500, 0), {}, id="only another generation moves"),
        pytest.param(slots(500), {"after": 1}, id="still in the queue"),
        pytest.param(slots(500), {"seconds": 6}, id="a short outage of the network"),
        pytest.param(slots(500), {"tools": [{"type": "function"}]}, id="a tool call may be on its way"),
        pytest.param(slots(500), {"response_format": {"type": "json_object"}}, id="structured"),
        pytest.param(None, {}, id="the route is off"),
        pytest.param(replying(b'[{"is_processing": true}]'), {}, id="the route has another shape"),
    ],
)
def test_other_silence_is_waited_out(aside, options):
    assert pausing(aside, **options).body == b"".join(FRAMES)
