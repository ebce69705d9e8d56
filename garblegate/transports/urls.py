"""The URL of a runtime."""

import ipaddress

from yarl import URL

from garblegate.errors import SetupError


def parse_root(url: str) -> URL:
    """A runtime's root. A trailing `/` or `/v1` means the same."""
    try:
        root = URL(url.strip())
        valid = root.scheme in ("http", "https") and bool(root.host and root.port) and " " not in root.authority
    except ValueError:
        valid = False
    if not valid or root.query_string or root.fragment:
        shown = url.rpartition("@")[2].partition("?")[0]  # the rest may be a secret
        raise SetupError(f"{shown!r} is not a runtime's URL. It should look like http://127.0.0.1:8080.")
    return root.with_path(root.raw_path.rstrip("/").removesuffix("/v1").removesuffix("/v3"), encoded=True)


# Public DNS serves no name under these, but for the last. There it is Tailscale that chooses the addresses.
LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa", ".lan", ".ts.net")


def is_local_name(host: str) -> bool:
    return "." not in host or host.endswith(LOCAL_SUFFIXES)


def is_on_this_network(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return is_local_name(host)
