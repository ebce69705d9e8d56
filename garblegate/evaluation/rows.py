"""Labelled streams, in JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from garblegate.errors import SetupError


def _keyword(value: object) -> str:
    return str(value).strip().lower()


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    text: str
    prompt: str = ""
    finish: Annotated[Literal["stop", "length", "tool_calls"], BeforeValidator(_keyword)] = "stop"
    group: str = ""
    kind: str = ""
    onset: int | None = Field(None, ge=0)
    """Where the text goes bad. A good row has none."""
    onset_exact: bool = True
    lang: str = ""
    genre: str = ""


def read_rows(path: Path) -> Iterator[Row]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _read_row(line, f"{path}:{number}")
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not in UTF-8. Save it again in that encoding.") from None


def _read_row(line: str, place: str) -> Row:
    try:
        fields: dict[str, Any] = json.loads(line)
        row = Row.model_validate({"id": place} | {key: value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise SetupError(f"{place}: {problem['loc'][0]}: {problem['msg']}.") from None
    except (ValueError, AttributeError, RecursionError):
        raise SetupError(f"{place}: each line must be one JSON object, and this is not.") from None
    if row.onset is None and row.kind and row.group not in ("healthy", "odd"):
        raise SetupError(f"{place}: a row with a kind is garbage, and needs an onset. Use 0 if it is bad throughout.")
    if row.onset is not None and row.onset > len(row.text):
        raise SetupError(f"{place}: the onset {row.onset} is past the end of the text.")
    row.group = row.group or ("healthy" if row.onset is None else "garbage")
    return row
