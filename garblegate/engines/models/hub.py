"""Finds the files of a hub download that are no longer as the hub sent them."""

import hashlib
from pathlib import Path

GIT_DIGEST, LFS_DIGEST = 40, 64  # hexadecimal digits


def damaged_files(snapshot: Path) -> list[str]:
    return [file.name for file in sorted(snapshot.iterdir()) if not file.is_dir() and not _is_intact(file)]


def _is_intact(file: Path) -> bool:
    """The hub's cache links each file to a blob that is named by its digest."""
    if not file.exists():
        return False
    size = file.stat().st_size
    expected = file.readlink().name if file.is_symlink() else ""
    if len(expected) == LFS_DIGEST:
        digest = hashlib.sha256()
    elif len(expected) == GIT_DIGEST:
        digest = hashlib.sha1(f"blob {size}\0".encode(), usedforsecurity=False)
    else:
        return size > 0  # without links, as on Windows, the cache keeps no digest
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == expected
