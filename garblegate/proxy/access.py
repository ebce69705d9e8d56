"""Who a caller is, and that nobody reaches through us what they could not reach directly."""

import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from aiohttp import BasicAuth, web
from pydantic import SecretStr

from garblegate.backends.backend import Backend
from garblegate.errors import InvalidRequest
from garblegate.exchange.route import Caller
from garblegate.settings.schema import ServerSettings
from garblegate.transports.urls import is_local_name

FORWARDING_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")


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
    """An address, or a name that a stranger cannot point at us."""
    if is_local_name(host):
        return True
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


@lru_cache
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_local(request: web.BaseRequest, server: ServerSettings) -> bool:
    """Behind a reverse proxy the peer is local, and the caller may be anywhere."""
    return is_loopback(server.host) and not any(name in request.headers for name in FORWARDING_HEADERS)


def identify(request: web.BaseRequest, server: ServerSettings, first: Backend) -> Caller:
    """Raises unless the caller may go on to the first back end."""
    if request.method == "OPTIONS":  # a browser sends no key with its preflight, and it is lent none
        return Caller.REMOTE
    if server.client_keys:
        if not has_secret(request, server.client_keys):
            raise InvalidRequest("invalid_api_key", "Give one of garblegate's client_keys as the API key.", 401)
        return Caller.OWNER
    if is_local(request, server):
        return Caller.LOCAL
    if first.credentials:
        message = "Off loopback, a back end's api_key is used only for clients with a key. Set client_keys in [server]."
        raise InvalidRequest("client_key_required", message, 403)
    return Caller.REMOTE


def has_secret(request: web.BaseRequest, secrets: Sequence[SecretStr]) -> bool:
    """As a bearer token, as Anthropic's clients send a key, or as a browser's password."""
    authorization = request.headers.get("Authorization", "")
    scheme, _, token = authorization.partition(" ")
    offered = [request.headers.get("x-api-key", "")]
    if scheme.lower() == "bearer":
        offered.append(token.strip())
    with suppress(ValueError):
        offered.append(BasicAuth.decode(authorization, "utf-8").password)
    return any(
        hmac.compare_digest(one.encode(errors="replace"), secret.get_secret_value().encode())
        for one in offered
        for secret in secrets
    )
