"""Reads the body of a request that is to be guarded."""

import zlib

from aiohttp import web

from garblegate.errors import InvalidRequest

LARGEST_REQUEST = 128 << 20


async def read_body(request: web.BaseRequest) -> bytes:
    body = bytearray()
    _check_size(request.content_length or 0)
    while not request.content.at_eof():
        body += await request.content.readany()
        _check_size(len(body))
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    return bytes(body) if encoding == "identity" else _inflate(body, encoding)


def _inflate(body: bytearray, encoding: str) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise InvalidRequest("unsupported_encoding", "The request body must be plain, gzip or deflate.", 415)
    try:
        inflated = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, LARGEST_REQUEST + 1)
    except zlib.error:
        raise InvalidRequest("unsupported_encoding", f"The request body is not valid {encoding}.") from None
    _check_size(len(inflated))
    return inflated


def _check_size(size: int) -> None:
    if size > LARGEST_REQUEST:
        raise InvalidRequest("request_too_large", f"The request body is over {LARGEST_REQUEST >> 20} MiB.", 413)
