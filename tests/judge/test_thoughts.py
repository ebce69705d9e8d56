"""Reasoning between `<think>` tags is treated as reasoning."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import chat
from tests.support.judging import run
from tests.support.scripted import play
from tests.support.texts import OTHER_PROSE, PROSE, pieces


@given(st.integers(1, 70), st.integers(0, 40))
def test_a_thought_and_its_answer_pass_unchanged_and_are_judged_apart(size, padding):
    text = f"<think>{PROSE[padding:]}</think>\n\n{OTHER_PROSE}"
    assert run(pieces(text, size)) == (text, None)
    cut = run(pieces(f"<think>{PROSE[padding:]}</think>" + "@" * 200, size))[1]
    assert (cut.channel, cut.onset) == ("content", len(f"<think>{PROSE[padding:]}</think>") + 1)


def test_garbage_in_a_thought_is_in_the_reasoning():
    assert run(pieces(f"<think>{PROSE}" + "Wait. " * 200))[1].channel == "reasoning"


@pytest.mark.parametrize(
    ("text", "finish", "result"),
    [
        (f"<think>{PROSE}</think>\n\n", "stop", "cut"),
        ("<think>Hmm.</think>", "stop", "cut"),
        (f"<think>{PROSE}</think>\n\n", "length", "served"),
        (f"<think>{PROSE}", "length", "served"),
        (f"<think>{PROSE}", "stop", "cut"),
    ],
)
def test_a_thought_is_no_answer(text, finish, result):
    assert play(chat.request(), chat.stream(text, finish), repairs=[]).outcome.result == result


def test_a_client_may_stop_at_the_end_of_the_thought():
    assert play(chat.request(stop=["</think>"]), chat.stream(f"<think>{PROSE}")).outcome.result == "served"
