"""Labelled streams, in JSON Lines."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from garblegate.detectors.api import ChannelKind
from garblegate.errors import SetupError


def _keyword(value: object) -> str:
    return str(value).strip().lower()


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    text: str
    prompt: str = ""
    system: str = ""
    channel: Annotated[ChannelKind, BeforeValidator(_keyword)] = "content"
    finish: Annotated[Literal["stop", "length", "tool_calls"], BeforeValidator(_keyword)] = "stop"
    group: str = ""
    kind: str = ""
    onset: int | None = Field(None, ge=0)
    """Where the text goes bad. A good row has none."""
    onset_exact: bool = True
    lang: str = ""
    genre: str = ""
    has_other_prompt: bool = False


def read_rows(path: Path, needs_text: bool = True) -> Iterator[Row]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _read_row(line, f"{path}:{number}", {} if needs_text else {"text": ""})
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not in UTF-8. Save it again in that encoding.") from None


def under_other_prompts(rows: Sequence[Row], others: Sequence[Row], each: int) -> list[Row]:
    """Each bad row again, under `each` of the others' prompts. All prompts are used alike, and always in one order."""
    prompts = itertools.cycle(others)
    return [
        row.model_copy(
            update={
                "id": f"{row.id} under {other.id}",
                "prompt": other.prompt,
                "system": other.system,
                "has_other_prompt": True,
            }
        )
        for row in rows
        if row.onset is not None
        for other in itertools.islice(prompts, min(each, len(others)))
    ]


def _read_row(line: str, place: str, defaults: dict[str, str]) -> Row:
    try:
        fields: dict[str, Any] = json.loads(line)
        given = {key: value for key, value in fields.items() if value is not None}
        row = Row.model_validate({"id": place} | defaults | given)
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
