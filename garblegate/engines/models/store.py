"""Finds a model by file, folder or hub name, and keeps what is converted from it."""

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from garblegate.engines.models.faults import Fault
from garblegate.engines.models.hub import damaged_files
from garblegate.errors import SetupError

log = logging.getLogger(__name__)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_FILES = ("*.json", "merges.txt", "*.jinja", "openvino_*.xml")
WEIGHTS = ("model*.safetensors", "openvino_*.bin")
LAYOUTS = (  # the least that a download must hold, in either form
    ("model*.safetensors", "config.json", "tokenizer.json"),
    ("openvino_model.xml", "openvino_model.bin"),
)
CHECKSUMS = "checksums.json"
BLOCK = 2**20  # bytes read at once
CONVERSION = 1  # part of every cache key: raise it when conversion changes


def locate(name: str) -> Path:
    """A local file or folder as it is; a hub name, with an optional `@revision`, downloaded."""
    if (path := Path(name).expanduser()).exists():
        return path.absolute()
    if name.count("/") != 1 or name.startswith((".", "/", "~")) or name.endswith(".gguf"):
        raise SetupError(f"There is no model at {name!r}. Give a GGUF file, a folder, or a name like {DEFAULT_MODEL}.")
    return _download(name)


def as_gguf(source: Path, fault: Fault | None = None) -> Path:
    if source.is_file():
        return source
    if not any(source.glob("model*.safetensors")) or not (source / "config.json").exists():
        raise SetupError(f"{source} has neither safetensors weights with a config.json nor an OpenVINO model.")
    name = "model.gguf"

    def convert(folder: Path) -> None:
        from garblegate.engines.models.convert import write_gguf  # its libraries are large, and seldom needed

        write_gguf(source, folder / name, fault)

    return cached(source, f"gguf {fault and fault.__name__}", convert) / name


def cached(source: Path, purpose: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills from `source`. One process builds it, and builds it again if it is damaged."""
    folder = _place_for(source, purpose)
    if _is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _is_whole(folder):
            if folder.exists():
                log.warning("The converted model in %s is damaged, or has no checksums, and is made again", folder)
            else:
                log.info("Converting the model, once, into %s", folder)
            unfinished = folder.with_suffix(".part")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            build(unfinished)
            _seal(unfinished, source)
            shutil.rmtree(folder, ignore_errors=True)
            unfinished.rename(folder)
    return folder


def _place_for(source: Path, purpose: str) -> Path:
    """A path in the cache that changes whenever `source` does."""
    files = [source] if source.is_file() else sorted(filter(Path.is_file, source.iterdir()))
    identity = [CONVERSION, purpose, *((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    root = Path(os.environ.get("GARBLEGATE_CACHE") or user_cache_path("garblegate"))
    return root / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def _seal(folder: Path, source: Path) -> None:
    files = sorted(folder.iterdir())
    changed = source.stat().st_mtime_ns
    for file in files:
        os.utime(file, ns=(changed, changed))  # so that what was made from this file outlives its rebuilding
    (folder / CHECKSUMS).write_text(json.dumps({file.name: _checksum(file) for file in files}))


def _is_whole(folder: Path) -> bool:
    if folder.exists() and not (folder / CHECKSUMS).exists():
        return not os.access(folder.parent, os.W_OK)  # a read-only cache from before checksums is all there is
    try:
        checksums = json.loads((folder / CHECKSUMS).read_bytes())
        return all(_checksum(folder / name) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError):
        return False


def _checksum(file: Path) -> int:
    """A CRC, since it is taken at every load and guards only against accidents."""
    checksum = 0
    with file.open("rb") as content:
        while block := content.read(BLOCK):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def fetch(*files: str, **options: Any) -> Path:
        options |= {"allow_patterns": list(files), "ignore_patterns": ["*/*"]}
        return Path(snapshot_download(repository, revision=revision or None, **options))

    with suppress(Exception):  # a model that is here already needs no network
        folder = fetch(*SMALL_FILES, *WEIGHTS, local_files_only=True)
        if _has_a_model(folder) and not _damaged_downloads(folder):
            return folder
    from garblegate.engines.models.convert import check_convertible

    log.info("Downloading %s", name)
    try:
        # The small files first, so that gigabytes are not fetched for a model that cannot be used.
        folder = fetch(*SMALL_FILES)
        if damaged := _damaged_downloads(folder):
            log.warning("Downloading damaged files of %s again: %s", name, ", ".join(damaged))
            fetch(*damaged, force_download=True)
        if not (folder / "openvino_model.xml").exists():
            check_convertible(folder, name)
        return fetch(*WEIGHTS)
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(f"Cannot download {name}: {str(error).strip().splitlines()[0]}") from error


def _has_a_model(snapshot: Path) -> bool:
    return any(all(any(snapshot.glob(pattern)) for pattern in layout) for layout in LAYOUTS)


def _damaged_downloads(snapshot: Path) -> list[str]:
    """Digests of gigabytes take seconds, so a download is read again only when a size or a date has changed."""
    verified = _place_for(snapshot, "download").with_suffix(".verified")
    if verified.exists():
        return []
    damaged = damaged_files(snapshot)
    if not damaged:
        with suppress(OSError):  # the cache may be read-only
            verified.parent.mkdir(parents=True, exist_ok=True)
            verified.touch()
    return damaged
