"""A fingerprint as a file, to compare a later run with."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from garblegate.backends.fingerprint import PROMPTS, Reading
from garblegate.errors import SetupError

KIND = "garblegate fingerprint"
VERSION = 1
LARGEST_FILE = 4 << 20  # bytes. One takes about 40 KiB
MOST_PLACES = 1024

Logprob = Annotated[float, Field(ge=-1000, le=1)]


class Place(BaseModel):
    prompt: str
    logprobs: dict[str, Logprob]


class SavedFingerprint(BaseModel):
    """It holds its own prompts, so that it stays usable if garblegate's change."""

    kind: Literal["garblegate fingerprint"]
    version: Literal[1]
    runtime: str
    model: str
    taken: str
    places: list[Place] = Field(min_length=1, max_length=MOST_PLACES)


def is_meant_as_a_fingerprint(path: Path) -> bool:
    """Any file but a GGUF is, so that a damaged one is named as such."""
    if not path.is_file():
        return path.suffix.lower() == ".json"
    with path.open("rb") as file:
        return file.read(4) != b"GGUF"


def read(path: Path) -> SavedFingerprint:
    if path.stat().st_size > LARGEST_FILE:
        raise SetupError(f"{path} is neither a GGUF nor a fingerprint, which has at most {LARGEST_FILE >> 20} MiB.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is neither a GGUF nor a fingerprint, since it is not valid JSON: {error}.") from None
    try:
        return SavedFingerprint.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("version",) and isinstance(problem["input"], int):
            raise SetupError(f"{path} has version {problem['input']}, and this garblegate reads {VERSION}.") from None
        place = ".".join(map(str, problem["loc"])) or "the whole"
        raise SetupError(f"{path} is not a fingerprint from `doctor --save` ({place}: {problem['msg']}).") from None


def check_writable(path: Path) -> None:
    """Only a fingerprint is overwritten."""
    if not path.parent.is_dir():
        raise SetupError(f"There is no folder {path.parent} to save the fingerprint in.")
    if path.exists() and path.stat().st_size:
        try:
            read(path)
        except SetupError:
            raise SetupError(f"{path} is there already and is no fingerprint, so it is not overwritten.") from None


def write(path: Path, runtime: str, model: str, readings: Sequence[Reading]) -> None:
    places = [{"prompt": prompt, "logprobs": reading} for prompt, reading in zip(PROMPTS, readings, strict=True)]
    about = {"runtime": runtime, "model": model, "taken": datetime.now(UTC).isoformat(timespec="seconds")}
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_text(json.dumps({"kind": KIND, "version": VERSION, **about, "places": places}, indent=1) + "\n")
    unfinished.replace(path)
