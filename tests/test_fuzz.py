"""Whatever comes in, what comes out is the same text or a cut, and never another exception."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from garblegate import GarbledOutput, Guard
from garblegate.errors import UpstreamUnavailable
from garblegate.wire import FORMATS
from garblegate.wire.escapes import Unescaper
from garblegate.wire.framing import NDJSON, SSE, Splitter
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
BYTES = st.lists(
    st.sampled_from(
        [
            b"\n",
            b"\r",
            b"data:",
            b" ",
            b"event: x",
            b"{",
            b"}",
            b'"error"',
            b":",
            b"[DONE]",
            b"[",
            b"]",
            b"null",
            b"\xff",
        ]
    ),
    max_size=40,
).map(b"".join)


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


@given(BYTES, st.integers(1, 9), st.sampled_from([SSE, NDJSON]))
def test_frames_keep_every_byte_wherever_the_stream_is_split(stream, size, framing):
    def split(parts):
        splitter = Splitter(framing)
        return [frame for part in [*parts, b""] for frame in splitter.feed(part)]

    frames = split(pieces(stream, size))
    assert b"".join(frames) == stream and frames == split([stream] * bool(stream))


@given(BYTES, st.sampled_from(sorted(FORMATS)))
def test_any_bytes_decode_or_fail_the_attempt(raw, path):
    for whole in (False, True):
        try:
            assert FORMATS[path].decode(raw, whole).raw == raw
        except UpstreamUnavailable as failure:
            assert failure.message


@given(st.lists(st.sampled_from(["\\", "u", "00e9", "n", '"', "a"])).map("".join), st.integers(1, 4))
def test_escapes_are_undone_wherever_they_are_split(text, size):
    assert "".join(map(Unescaper().feed, pieces(text, size))) == Unescaper().feed(text)
