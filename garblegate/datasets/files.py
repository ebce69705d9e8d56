"""JSON Lines, a JSON array or CSV, read a row at a time. Each row keeps its text, to be written out unchanged."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TextIO

from garblegate.errors import SetupError

LONGEST_ROW = 64 << 20  # characters
PIECE = 1 << 16
BOM = "\ufeff"
CSV_SUFFIXES, JSON_SUFFIXES = (".csv", ".tsv"), (".json", ".jsonl", ".ndjson")
DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 20  # above the header, as spreadsheets have


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    """Where it starts."""
    text: str
    value: Any = None
    problem: str = ""
    """Why it could not be read."""


@dataclass(frozen=True, slots=True)
class Table:
    rows: Iterator[Row]
    opening: str = ""
    separator: str = ""
    closing: str = ""
    """With these three, any of the rows' texts make a file of the same kind."""


def read_table(file: TextIO, suffix: str, field: str | None) -> Table:
    """`file` must leave line ends as they are. Where its name's `suffix` does not tell the format, its start does."""
    is_csv = suffix in CSV_SUFFIXES
    start = file.read(1)
    while start.lstrip(BOM).isspace() or start == BOM:
        if not (more := file.read(1)):
            break
        start += more
    if start.endswith("[") and not is_csv:
        return Table(_array_rows(file, start.count("\n") + 1), start, ",", "\n]\n")
    *blank, begun = start.split("\n")
    lines = chain((line + "\n" for line in blank), _lines(file, begun))
    if suffix in JSON_SUFFIXES or (start.endswith("{") and not is_csv):
        return Table(_json_rows(lines))
    return _csv_table(lines, field)


def _lines(file: TextIO, begun: str = "") -> Iterator[str]:
    while line := begun + file.readline(LONGEST_ROW + 1):
        if len(line) > LONGEST_ROW:
            raise SetupError(f"A line has over {LONGEST_ROW >> 20} Mi characters.")
        begun = ""
        yield line


def _json_rows(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip(BOM).strip():
            continue
        try:
            yield Row(number, line, json.loads(line.lstrip(BOM)))
        except (ValueError, RecursionError) as error:
            yield Row(number, line, problem=f"The line is not one JSON value: {error}.")


def _array_rows(file: TextIO, line: int) -> Iterator[Row]:
    decoder, buffer, is_first = json.JSONDecoder(), "", True
    while True:
        lead = len(buffer) - len(buffer.lstrip())
        try:
            if is_first and buffer[lead : lead + 1] == "]":
                return
            value, end = decoder.raw_decode(buffer, lead)
            after = buffer[end:].lstrip()
            if after[:1] not in (",", "]"):
                raise ValueError("a comma or the closing bracket is missing")
        except (ValueError, RecursionError) as error:
            more = file.read(max(PIECE, len(buffer)))  # doubling, so that a long row is not parsed over and over
            if not more or len(buffer) > LONGEST_ROW:
                reason = getattr(error, "msg", error)
                raise SetupError(f"The JSON array is not valid in the row after line {line}: {reason}.") from None
            buffer += more
            continue
        yield Row(line + buffer.count("\n", 0, lead), buffer[:end], value)
        line += buffer.count("\n", 0, len(buffer) - len(after))
        buffer, is_first = after[1:], False
        if after[0] == "]":
            break
    if (buffer + file.read(PIECE)).strip():
        raise SetupError(f"There is more after the JSON array, on line {line} or later.")


def _csv_table(lines: Iterator[str], field: str | None) -> Table:
    csv.field_size_limit(LONGEST_ROW)
    top = list(islice(lines, MOST_TITLE_LINES))
    for place, line in enumerate(top):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            names = [name.strip() for name in next(csv.reader([line.lstrip(BOM)], delimiter=delimiter), [])]
            if field and (count := [name.casefold() for name in names].count(field.casefold())):
                if count > 1:
                    raise SetupError(f"The header on line {place + 1} has {count} columns named {field!r}.")
                rest = chain(top[place + 1 :], lines)
                return Table(_csv_rows(rest, names, delimiter, place + 2), "".join(top[: place + 1]))
    wanted = f"No column is named {field!r}" if field else "Name the column of the answers with --field"
    raise SetupError(f"{wanted}. The file starts with {''.join(top[:1]).strip()[:200]!r}.")


def _csv_rows(lines: Iterator[str], names: list[str], delimiter: str, number: int) -> Iterator[Row]:
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, strict=True, skipinitialspace=True):
            if any(map(str.strip, cells[len(names) :])):
                problem = f"The row has {len(cells)} cells, and the header {len(names)}. A text may lack its quotes."
                yield Row(number, "".join(taken), problem=problem)
            elif any(map(str.strip, cells)):
                yield Row(number, "".join(taken), dict(zip(names, cells, strict=False)))
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise SetupError(f"The row on line {number} is not valid CSV: {error}. Check its quotes.") from None
