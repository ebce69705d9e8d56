"""Reads the bodies of requests that are to be guarded, within a bound on each and on all together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from garblegate.errors import InvalidRequest
from garblegate.proxy.inflation import INVALID, Inflater, inflater_for
from garblegate.steps import Buffer
from garblegate.wire.spans import PIECE

LARGEST_REQUEST = 128 << 20  # room for a long chat full of images
MOST_IN_FLIGHT = 512 << 20
LARGE_REQUEST = 1 << 20
KEPT_FOR_SMALL_REQUESTS = 128 << 20  # so that a few huge requests cannot shut out all the others


class Bodies:
    def __init__(self) -> None:
        self._in_flight = 0
        self._inflating = asyncio.Lock()

    @asynccontextmanager
    async def read(self, request: web.BaseRequest) -> AsyncIterator[Buffer]:
        """The body counts against the bound until the block ends."""
        self._check_room(request.content_length or 0, held=0)
        body, held = bytearray(), 0
        try:
            async for data in self._inflated(request):
                self._check_room(held + len(data), held)
                body += data
                held += len(data)
                self._in_flight += len(data)
            yield body if len(body) > PIECE else bytes(body)
        finally:
            self._in_flight -= held

    def _check_room(self, size: int, held: int) -> None:
        if size > LARGEST_REQUEST:
            raise InvalidRequest("request_too_large", f"The request body is over {LARGEST_REQUEST >> 20} MiB.", 413)
        room = MOST_IN_FLIGHT - KEPT_FOR_SMALL_REQUESTS if size > LARGE_REQUEST else MOST_IN_FLIGHT
        if self._in_flight - held + size > room:
            raise InvalidRequest("overloaded", "Too many large requests are in flight. Try again shortly.", 503)

    async def _inflated(self, request: web.BaseRequest) -> AsyncIterator[bytes]:
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        inflater = inflater_for(encoding)
        while not request.content.at_eof():
            data = await request.content.readany()
            if inflater is None:
                yield data
                continue
            try:
                while inflated := await self._inflate_some(inflater, data):
                    yield inflated
                    data = b""
            except INVALID:
                raise InvalidRequest("unsupported_encoding", f"The request body is not valid {encoding}.") from None

    async def _inflate_some(self, inflater: Inflater, data: bytes) -> bytes:
        """One piece in each turn of the event loop, however many requests are inflating."""
        async with self._inflating:
            await asyncio.sleep(0)
            return inflater.inflate(data)
