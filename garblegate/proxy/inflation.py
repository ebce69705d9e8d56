"""Decompresses a request's body a bounded piece at a time, so that a small body cannot fill the memory."""

import sys
import zlib
from typing import Protocol

from garblegate.errors import InvalidRequest

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

INFLATED_AT_ONCE = 256 << 10  # about a millisecond of work
ZSTD_WINDOW_BITS = 23  # the most that RFC 9659 lets a sender use
INVALID = (zlib.error, zstd.ZstdError)


class Inflater(Protocol):
    def inflate(self, data: bytes) -> bytes:
        """Takes in `data` and gives the next piece. Call it with no data until it gives none."""


class ZlibInflater:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def inflate(self, data: bytes) -> bytes:
        stream = self._stream
        return b"" if stream.eof else stream.decompress(stream.unconsumed_tail + data, INFLATED_AT_ONCE)


class ZstdInflater:
    def __init__(self) -> None:
        self._stream = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: ZSTD_WINDOW_BITS})

    def inflate(self, data: bytes) -> bytes:
        return b"" if self._stream.eof else self._stream.decompress(data, INFLATED_AT_ONCE)


def inflater_for(encoding: str) -> Inflater | None:
    if encoding in ("gzip", "deflate"):
        return ZlibInflater()
    if encoding == "zstd":
        return ZstdInflater()
    if encoding != "identity":
        raise InvalidRequest("unsupported_encoding", "The request body must be plain, gzip, deflate or zstd.", 415)
    return None
