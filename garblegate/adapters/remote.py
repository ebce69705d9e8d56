"""A runtime that is reached over HTTP."""

from functools import cached_property

import aiohttp
from yarl import URL

from garblegate.adapters.upstream import Call, Reply
from garblegate.errors import SetupError
from garblegate.guard.messages import Head

CONNECT_SECONDS = 10


class Remote:
    def __init__(self, url: str) -> None:
        root = parse_root(url)
        self.name = f"{root.host_port_subcomponent}{root.raw_path.rstrip('/')}"
        self._root = str(root).rstrip("/")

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
            headers=[(key, value) for key, value in call.headers if key.lower() != "host"],
            data=call.body,
            allow_redirects=False,
            auto_decompress=call.decompress,
        )
        return Reply(Head(response.status, list(response.headers.items())), response.content.readany, response.close)

    async def close(self) -> None:
        await self._session.close()


def parse_root(url: str) -> URL:
    """A runtime's root. A trailing `/` or `/v1` means the same."""
    try:
        root = URL(url.strip())
        valid = root.scheme in ("http", "https") and bool(root.host and root.port) and " " not in root.authority
    except ValueError:
        valid = False
    if not valid or root.query_string or root.fragment:
        shown = url.rpartition("@")[2]  # what comes before may be a password
        raise SetupError(f"{shown!r} is not a runtime's URL. It should look like http://127.0.0.1:8080.")
    return root.with_path(root.raw_path.rstrip("/").removesuffix("/v1"), encoded=True)
