from hypothesis import given
from hypothesis import strategies as st

from garblegate.errors import UpstreamUnavailable
from garblegate.wire import FORMATS
from garblegate.wire.escapes import Unescaper
from garblegate.wire.framing import NDJSON, SSE, Splitter
from tests.support.texts import pieces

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
