"""Whatever comes in, what comes out is the same text or a cut, and never another exception."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from garblegate import GarbledOutput, Guard
from tests.support.texts import PROSE, pieces

AWKWARD = [
    "\ud83d",
    "\x00",
    "\n",
    " ",
    "1",
    "٣",
    "²",
    "9" * 30,
    ". ",
    "İ",
    "<|im_start|>",
    "```",
    "好",
    "ab ",
    "\\",
    '"',
    "\U0010ffff",
    PROSE,
]
TEXTS = st.lists(st.tuples(st.sampled_from(AWKWARD) | st.text(max_size=5), st.integers(1, 150)), max_size=12).map(
    lambda runs: "".join(unit * min(count, 600 // len(unit or "x") + 1) for unit, count in runs)
)


def judge(text, prompt="", finish="stop", sensitivity=1.0):
    guard = Guard(prompt, reference=False, sensitivity=sensitivity)
    try:
        assert "".join(map(guard.feed, pieces(text, 50))) + guard.finish(finish) == text
    except GarbledOutput as cut:
        assert 0 <= cut.onset <= len(text)
    assert not guard.degraded


@given(TEXTS, TEXTS, st.sampled_from(["stop", "length", "broken"]), st.sampled_from([1, 0.001]))
@example("", "", "stop", 1)
def test_any_text_after_any_prompt(text, prompt, finish, sensitivity):
    judge(text, prompt, finish, sensitivity)


@pytest.mark.parametrize("unit", ["abc ", "abc abd ", "1,", "1,000", "'a/", "<|", " ", "random a ", "write ", "a", "9"])
def test_text_that_is_built_to_make_patterns_backtrack(unit):
    judge(unit * (250 // len(unit)) + "!")
    judge(unit * 2000, prompt=unit * 30000, sensitivity=0.001)
