import itertools
import json

import pytest

from garblegate.steps import Head, Tick
from tests.support import chat
from tests.support.scripted import play
from tests.support.texts import OTHER_PROSE, PROSE

FRAMES = chat.stream(PROSE)


def slots(*paces, start=60, wrapped=True):
    """llama-server's `/slots`, where each generation gains so many tokens between two looks."""
    looks = itertools.count()

    def answer(send):
        look = next(looks)
        counts = [{"n_decoded": start + look * pace} for pace in paces]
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


def pausing(aside, after=3, seconds=30, policy=None, **fields):
    first = [*FRAMES[:after], *map(Tick, range(1, seconds + 1)), *FRAMES[after:]]
    request = chat.request(stream=True, **fields)
    replies, backends = (first, chat.stream(OTHER_PROSE)), ["llama-server"] * 2
    return play(request, *replies, backends=backends, aside=aside, keep_alive=99, **policy or {})


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_model_that_writes_on_while_nothing_is_sent_is_cut(wrapped):
    played = pausing(slots(40, 50, wrapped=wrapped), seconds=9)
    verdict = played.outcome.verdict
    assert (verdict.code, verdict.onset, verdict.evidence.text) == ("withheld_output", 8, PROSE[:8])
    assert chat.shown(played.body) == OTHER_PROSE


def test_a_model_that_has_slowed_since_it_fell_silent_is_cut():
    assert pausing(slots(35, start=160), seconds=9).outcome.verdict.code == "withheld_output"


@pytest.mark.parametrize(
    ("aside", "options"),
    [
        pytest.param(slots(1), {}, id="slowed by another's long prompt"),
        pytest.param(slots(500, 0), {}, id="only another generation moves"),
        pytest.param(slots(500), {"after": 1}, id="still in the queue"),
        pytest.param(slots(500), {"seconds": 7}, id="a short outage of the network"),
        pytest.param(slots(500), {"tools": [{"type": "function"}]}, id="a tool call may be on its way"),
        pytest.param(slots(500), {"response_format": {"type": "json_object"}}, id="structured"),
        pytest.param(slots(40, start=900), {}, id="a balancer shows another server's generation"),
        pytest.param(slots(500), {"n": 2}, id="choices take turns"),
        pytest.param(slots(500), {"policy": {"cut_withheld": False}}, id="turned off"),
        pytest.param(None, {}, id="the route is off"),
        pytest.param(replying(b'[{"is_processing": true}]'), {}, id="the route has another shape"),
    ],
)
def test_other_silence_is_waited_out(aside, options):
    assert pausing(aside, **options).body == b"".join(FRAMES)


@pytest.mark.parametrize("length", [60, 64, 68])
def test_a_withheld_answer_is_continued_wherever_it_fell_silent(length):
    first = [*chat.deltas(PROSE[:length]), *map(Tick, range(1, 10))]
    rest, request = chat.stream(PROSE[length // 32 * 32 :]), chat.request(stream=True)
    played = play(request, first, rest, backends=["llama-server", "vllm"], aside=slots(40))
    assert [attempt.reason for attempt in played.outcome.attempts] == ["withheld_output", ""]
    assert chat.shown(played.body) == PROSE
