"""A runtime that is reached over HTTP."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator
from functools import cached_property

import aiohttp
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from garblegate.exchange.headers import is_same_origin
from garblegate.steps import Buffer, Head, Headers
from garblegate.transports.resting import CAN_REST, Resting
from garblegate.transports.upstream import Call, Reply
from garblegate.transports.urls import parse_root
from garblegate.wire.documents import pieces_of

CONNECT_SECONDS = 10  # enough for two lost packets
IDLE_SECONDS = 2  # for which a connection is kept. llama-server closes one after 5


class AiohttpUpstream:
    def __init__(self, url: str) -> None:
        root = parse_root(url).with_user(None)
        self._root, self._origin = str(root).rstrip("/"), str(root.origin())
        self._last_closed = -math.inf

    @cached_property
    def _pooled(self) -> aiohttp.ClientSession:
        return _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS))

    @cached_property
    def _fresh(self) -> aiohttp.ClientSession:
        return _session(aiohttp.TCPConnector(limit=0, force_close=True))

    async def open(self, call: Call) -> Reply:
        """Runtimes close idle connections without notice, so one is reused only for a body that can be sent again."""
        if isinstance(call.body, bytes | list):
            may_be_stale = time.monotonic() - self._last_closed < IDLE_SECONDS + 1
            try:
                return await self._open(self._pooled, call)
            except (
                aiohttp.ServerDisconnectedError,
                aiohttp.ClientOSError,
                aiohttp.ClientConnectionResetError,
            ) as error:
                if not may_be_stale or isinstance(error, aiohttp.ClientConnectorError):
                    raise
        return await self._open(self._fresh, call)

    async def _open(self, session: aiohttp.ClientSession, call: Call) -> Reply:
        headers = self._readdressed(call.headers)
        may_rest = call.may_rest and CAN_REST and self._root.startswith("http:")
        if may_rest:
            headers["Connection"] = "close"  # the end of the connection wakes us, however few bytes are waiting
        if isinstance(call.body, list):
            headers["Content-Length"] = str(sum(map(len, call.body)))
        response = await session.request(
            call.method,
            URL(self._root + call.path, encoded=True),
            headers=headers,
            data=_in_pieces(call.body) if isinstance(call.body, list) else call.body or None,
            allow_redirects=False,
            auto_decompress=call.decompress,
        )

        resting = (
            Resting(response) if may_rest and response.headers.get("Connection", "close").lower() == "close" else None
        )

        def close() -> None:
            if resting:
                resting.wake()
            if response.content.is_eof():
                self._last_closed = time.monotonic()
            response.close()

        head = Head(response.status, list(response.headers.items()))
        return Reply(head, response.content.readany, close, resting.rest if resting else None, response.content.at_eof)

    def _readdressed(self, headers: Headers) -> CIMultiDict[str]:
        """A page that the runtime served through us stays same-origin. Any other keeps its origin, to be judged by."""
        readdressed = CIMultiDict(headers)
        if "Origin" in readdressed and is_same_origin(headers):
            readdressed["Origin"] = self._origin
        readdressed.popall("Host", None)
        return readdressed

    def explain(self, error: Exception) -> str | None:
        """The library's own words may hold a URL, and with it a key."""
        if isinstance(error, aiohttp.ClientSSLError):
            return "failed the TLS handshake"
        if isinstance(error, aiohttp.ClientConnectorDNSError):
            return "has a name that does not resolve"
        if isinstance(error, aiohttp.ClientConnectorError):
            return f"could not be reached ({os.strerror(error.errno) if error.errno else 'no connection'})"
        if isinstance(error, TimeoutError):
            return "did not accept a connection in time"
        if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError):
            return "did not answer in valid HTTP"
        return "dropped the connection" if isinstance(error, OSError | aiohttp.ClientError) else None

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()


async def _in_pieces(buffers: list[Buffer]) -> AsyncIterator[bytes]:
    for piece in pieces_of(buffers):
        yield bytes(piece)
        await asyncio.sleep(0)  # a socket that never fills would never let other requests run


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )
