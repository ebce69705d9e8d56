"""Finds a model by file, folder or hub name, and keeps what is converted from it."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from garblegate.errors import SetupError
from garblegate.models.convert import check_convertible, write_gguf
from garblegate.models.faults import Fault

log = logging.getLogger(__name__)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_FILES = ("*.json", "merges.txt", "*.jinja", "openvino_*.xml")
WEIGHTS = ("model*.safetensors", "openvino_*.bin")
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
    folder = cached(source, f"gguf {fault and fault.__name__}", lambda into: write_gguf(source, into / name, fault))
    return folder / name


def cached(source: Path, purpose: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills from `source`. It is built once, by one process, and appears only when whole."""
    files = [source] if source.is_file() else sorted(filter(Path.is_file, source.iterdir()))
    identity = [CONVERSION, purpose, *((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    root = Path(os.environ.get("GARBLEGATE_CACHE") or user_cache_path("garblegate"))
    folder = root / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    if folder.exists():
        return folder
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            log.info("Converting the model, once, into %s", folder)
            unfinished = folder.with_suffix(".part")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(folder)
    return folder


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def fetch(*files: str, **options: Any) -> Path:
        options |= {"allow_patterns": list(files), "ignore_patterns": ["*/*"]}
        return Path(snapshot_download(repository, revision=revision or None, **options))

    with suppress(Exception):  # a model that is here already needs no network
        folder = fetch(*SMALL_FILES, *WEIGHTS, local_files_only=True)
        if any(any(folder.glob(pattern)) for pattern in WEIGHTS):
            return folder
    log.info("Downloading %s", name)
    try:
        # The small files first, so that gigabytes are not fetched for a model that cannot be used.
        if not ((folder := fetch(*SMALL_FILES)) / "openvino_model.xml").exists():
            check_convertible(folder, name)
        return fetch(*WEIGHTS)
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(f"Cannot download {name}: {str(error).strip().splitlines()[0]}") from error
