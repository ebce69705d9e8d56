"""The URL of a runtime."""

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
