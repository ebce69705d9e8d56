"""Keeps web pages from reaching, through us, what they could not reach directly."""

import ipaddress
from collections.abc import Sequence
from functools import lru_cache

from aiohttp import web

from garblegate.errors import InvalidRequest

LOCAL_SUFFIXES = (".localhost", ".local", ".internal")


def check_target(request: web.BaseRequest, allowed_hosts: Sequence[str]) -> None:
    """Runtimes check `Host` against DNS rebinding. They see ours, so the check falls to us."""
    authority = request.headers.get("Host", "").lower()
    host = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    if not (_cannot_be_rebound(host) or host in map(str.lower, allowed_hosts) or "*" in allowed_hosts):
        raise InvalidRequest("host_not_allowed", "To use this host name, add it to allowed_hosts in [server].", 403)
    if not request.rel_url.raw_path.startswith("/") or ".." in request.path.replace("\\", "/").split("/"):
        raise InvalidRequest("invalid_path", "The path must start with a slash, and have no '..' in it.")


@lru_cache
def _cannot_be_rebound(host: str) -> bool:
    """An address, or a name that public DNS does not serve."""
    if "." not in host or host.endswith(LOCAL_SUFFIXES):
        return True
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
