"""A runtime that is reached over HTTP."""

import os
from functools import cached_property

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from garblegate.assembly import parse_root
from garblegate.drivers.upstream import Call, Reply
from garblegate.guard.headers import is_same_origin
from garblegate.guard.messages import Head, Headers

CONNECT_SECONDS = 10


class Remote:
    def __init__(self, url: str) -> None:
        root = parse_root(url).with_user(None)
        self._root, self._origin = str(root).rstrip("/"), str(root.origin())

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # A pooled connection that the runtime has just closed would fail a good request.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def open(self, call: Call) -> Reply:
        response = await self._session.request(
            call.method,
            URL(self._root + call.path, encoded=True),
            headers=self._readdressed(call.headers),
            data=call.body or None,
            allow_redirects=False,
            auto_decompress=call.decompress,
        )
        return Reply(Head(response.status, list(response.headers.items())), response.content.readany, response.close)

    def _readdressed(self, headers: Headers) -> Headers:
        """A page that the runtime served through us stays same-origin. Any other keeps its origin, to be judged by."""
        ours = is_same_origin(headers)
        kept = ((key, value) for key, value in headers if key.lower() != "host")
        return [(key, self._origin if ours and key.lower() == "origin" else value) for key, value in kept]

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
        await self._session.close()
