"""`garblegate eval`."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from garblegate.cli.terminal import printable
from garblegate.engines.reference import EngineName
from garblegate.errors import SetupError
from garblegate.evaluation.figures import Figures, summarise
from garblegate.evaluation.replay import MeteredReference, Replay, replay
from garblegate.evaluation.rows import Row, read_rows, under_other_prompts
from garblegate.sdk.guard import Guard
from garblegate.settings.detectors import plugins_of
from garblegate.settings.schema import DetectorSettings

MISSES_SHOWN = 40
OTHER_PROMPTS = 3  # for each bad row
SOUND_MODEL_GROUPS = ("natural",)  # whose garbage comes from a model that would pass the appeal's question


def run(
    files: list[Path], settings: DetectorSettings, jobs: int, as_json: bool, under: Path | None, appeal: bool
) -> None:
    rows = [row for file in files for row in read_rows(file)]
    if not rows:
        raise SetupError("There are no rows to evaluate.")
    if under:
        rows += under_other_prompts(rows, list(read_rows(under, needs_text=False)), OTHER_PROMPTS)
    progress = Console(stderr=True)
    playing = _play_all(rows, partial(_play, settings, appeal), jobs)
    replays = list(track(playing, "Replaying", len(rows), console=progress, disable=not progress.is_terminal))
    summary, misses = summarise(replays), [_describe(replay) for replay in replays if replay.wrong]
    if as_json:
        print(json.dumps({**summary, "misses": misses}, default=asdict, indent=2))
        return
    console = Console(markup=False, highlight=False, width=None if Console().is_terminal else 160)
    for title, parts in summary.items():
        if parts:
            console.print(_table(f"Rows: {title}", parts))
    console.print("Lengths are medians, in characters. Brackets hold 95% confidence intervals.\n", style="dim")
    for miss in misses[:MISSES_SHOWN]:
        console.print(printable(f"{miss['id']}: {miss['what']}: {miss['excerpt']!r}"), soft_wrap=True)
    if len(misses) > MISSES_SHOWN:
        console.print(f"... and {len(misses) - MISSES_SHOWN} more misses, which --json lists.")


def _play_all(rows: Iterable[Row], play: Callable[[Row], Replay], jobs: int) -> Iterator[Replay]:
    if jobs == 1:
        yield from map(play, rows)
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        yield from pool.map(play, rows, chunksize=16)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _load(model: str, engine: EngineName) -> MeteredReference:
    if not (reference := MeteredReference(model, engine)).load():
        raise SetupError("The figures would not be those of the reference model. Use --no-reference to leave it out.")
    return reference


def _play(settings: DetectorSettings, appeal: bool, row: Row) -> Replay:
    reference = _load(settings.reference_model, settings.engine) if settings.reference else None
    guard = partial(
        Guard, row.prompt, system=row.system, channel=row.channel, detectors=plugins_of(settings, reference)
    )
    result = replay(row, guard())
    is_sound = row.onset is None or row.group in SOUND_MODEL_GROUPS
    if appeal and is_sound and result.cut and result.cut.may_be_wanted:
        result = replay(row, guard(on_appeal=True))
    if reference:
        result.scored, reference.read = reference.read, 0
    return result


def _describe(miss: Replay) -> dict[str, str]:
    row, cut = miss.row, miss.cut
    if cut is None:
        return {"id": row.id, "what": f"{row.kind or 'garbage'} not caught", "excerpt": row.text[row.onset :][:80]}
    what = f"{'false cut' if row.onset is None else 'cut before the onset'} by {cut.detector} at {miss.fed}"
    return {"id": row.id, "what": what, "excerpt": row.text[: miss.fed][-80:]}


def _table(title: str, parts: dict[str, Figures]) -> Table:
    table = Table(title, *next(iter(parts.values())), box=box.SIMPLE_HEAD)
    for name, figures in parts.items():
        cells = ("" if figure is None else str(figure) for figure in figures.values())
        table.add_row(printable(name), *cells, style=None if " " in name else "bold")
    return table
