"""`garblegate scan`, for a data set."""

import io
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from garblegate.cli.terminal import printable
from garblegate.datasets.answers import Fields, NoAnswer, answers_in, has_known_shape
from garblegate.datasets.files import CSV_SUFFIXES, JSON_SUFFIXES, Row, Table, read_table
from garblegate.datasets.verdicts import Verdict, judge_rows
from garblegate.errors import SetupError
from garblegate.settings.schema import DetectorSettings

ROWS_TO_FIND_A_FIELD = 100  # if none of so many has an answer, the field's name is wrong


@dataclass
class Tally:
    rows: int
    bad: Counter[str]
    warnings: Counter[str]
    degraded: int = 0

    def add(self, verdict: Verdict) -> None:
        self.rows += 1
        self.bad.update([verdict.code] if verdict.code else [])
        self.warnings.update(verdict.warnings)
        self.degraded += verdict.degraded


def looks_like_rows(file: str) -> bool:
    """A `.json` file may also be one answer."""
    suffix = Path(file).suffix.lower()
    if suffix == ".json":
        with suppress(SetupError, UnicodeDecodeError), _open(file) as text:
            return any(has_known_shape(row.value) for row in islice(read_table(text, suffix, None).rows, 1))
        return False
    return suffix in (*CSV_SUFFIXES, *JSON_SUFFIXES)


def run(file: str, fields: Fields, keep: Path | None, settings: DetectorSettings, jobs: int, as_json: bool) -> bool:
    """Returns whether every row is good."""
    tally, errors = Tally(0, Counter(), Counter()), Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.completed:,} rows"), TimeElapsedColumn()
    try:
        with ExitStack() as stack:
            text = stack.enter_context(_open(file))
            if keep and keep.exists() and os.path.samestat(keep.stat(), os.fstat(text.fileno())):
                raise SetupError("--keep names the file that is being read. Give it another.")
            table = read_table(text, Path(file).suffix.lower(), fields.answer)
            rows, kept = _checked(table.rows, fields), stack.enter_context(_keeping(keep, table))
            progress = Progress(
                *columns,
                console=errors,
                transient=True,
                disable=not errors.is_terminal,
                redirect_stdout=sys.stdout.isatty(),
            )
            task = stack.enter_context(progress).add_task("")
            for row, verdict in judge_rows(rows, fields, settings, jobs):
                if kept and not verdict.code:
                    kept.write((table.separator if tally.rows > tally.bad.total() else "") + row.text)
                tally.add(verdict)
                _report(tally.rows, row, verdict, as_json)
                progress.advance(task)
    except UnicodeDecodeError:
        raise SetupError(f"{file} is not in UTF-8. Save it again in that encoding.") from None
    _summarise(tally, keep, as_json)
    return not tally.bad


def _open(file: str) -> TextIO:
    if file == "-":
        return io.TextIOWrapper(sys.stdin.buffer, "utf-8", newline="")
    return Path(file).open(encoding="utf-8", newline="")


def _checked(rows: Iterator[Row], fields: Fields) -> Iterator[Row]:
    """A wrong field is a mistake in the command, and not a file of bad rows."""
    first, problems = list(islice(rows, ROWS_TO_FIND_A_FIELD)), []
    for row in first:
        try:
            if row.problem:
                raise NoAnswer(row.problem)
            answers_in(row.value, fields)
            return chain(first, rows)
        except NoAnswer as missing:
            problems.append(f"Line {row.line}: {missing}")
    raise SetupError(problems[0] if problems else "There are no rows to scan.")


@contextmanager
def _keeping(path: Path | None, table: Table) -> Iterator[TextIO | None]:
    """The file is put in place only when it is whole."""
    if path is None:
        yield None
        return
    unfinished = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with unfinished.open("x", encoding="utf-8", newline="") as file:
            file.write(table.opening)
            yield file
            file.write(table.closing)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _report(number: int, row: Row, verdict: Verdict, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"row": number, "line": row.line, "healthy": not verdict.code, **asdict(verdict)}))
    elif verdict.code:
        print(printable(f"Row {number:,} (line {row.line:,}): {verdict.code}. {verdict.message}"))
    elif verdict.warnings:
        print(printable(f"Row {number:,} (line {row.line:,}): good, with the warning {', '.join(verdict.warnings)}."))


def _summarise(tally: Tally, keep: Path | None, as_json: bool) -> None:
    """With `--json`, the standard output has the rows alone."""
    good, output = tally.rows - tally.bad.total(), sys.stderr if as_json else sys.stdout
    print(f"Rows: {tally.rows:,}. Good: {good:,}. Bad: {tally.bad.total():,}.", file=output)
    for counts, note in ((tally.bad, ""), (tally.warnings, " (a warning)")):
        for code, count in counts.most_common():
            print(printable(f"{count:>9,}  {code}{note}"), file=output)
    if tally.degraded:
        print(f"{tally.degraded:>9,}  judged without a detector that they needed", file=output)
    if keep:
        print(f"The good rows are in {keep}.", file=output)
