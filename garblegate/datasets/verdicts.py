"""Judges rows in order, on several cores, with only a few batches in memory."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from multiprocessing import get_context

from garblegate.datasets.answers import Fields, NoAnswer, answers_in
from garblegate.datasets.files import Row
from garblegate.detectors.hooks import Plugins
from garblegate.errors import GarbledOutput
from garblegate.sdk.guard import Guard
from garblegate.settings.detectors import plugins_of, reference_of
from garblegate.settings.schema import DetectorSettings

BATCH = 32  # rows
BATCHES_ALONE = 8  # a file of no more is judged before other processes would have started
BATCHES_AHEAD = 4  # for each process


@dataclass(frozen=True, slots=True)
class Verdict:
    code: str = ""
    """Empty for a good row."""
    message: str = ""
    warnings: list[str] = field(default_factory=list)
    degraded: bool = False


def judge_rows(
    rows: Iterator[Row], fields: Fields, settings: DetectorSettings, jobs: int
) -> Iterator[tuple[Row, Verdict]]:
    batches = iter(lambda: list(islice(rows, BATCH)), [])
    first = list(islice(batches, BATCHES_ALONE + 1))
    if jobs == 1 or len(first) <= BATCHES_ALONE:
        for batch in chain(first, batches):
            yield from zip(batch, _judge_batch(batch, fields, settings), strict=True)
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    under_way: deque[tuple[list[Row], Future[list[Verdict]]]] = deque()
    try:
        for batch in chain(first, batches):
            under_way.append((batch, pool.submit(_judge_batch, batch, fields, settings)))
            if len(under_way) > BATCHES_AHEAD * jobs:
                done, verdicts = under_way.popleft()
                yield from zip(done, verdicts.result(), strict=True)
        for done, verdicts in under_way:
            yield from zip(done, verdicts.result(), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _judge_batch(rows: list[Row], fields: Fields, settings: DetectorSettings) -> list[Verdict]:
    plugins = plugins_of(settings, reference_of(settings))
    return [_judge(row, fields, plugins) for row in rows]


def _judge(row: Row, fields: Fields, plugins: Plugins) -> Verdict:
    if row.problem:
        return Verdict("invalid_row", row.problem)
    warnings, degraded = list[str](), False
    try:
        for answer in answers_in(row.value, fields):
            guard = Guard(answer.prompt, system=answer.system, channel=answer.channel, detectors=plugins)
            guard.feed(answer.text)
            guard.finish(answer.finish)
            warnings += [flaw.code for flaw in guard.warnings]
            degraded |= guard.degraded
    except NoAnswer as missing:
        return Verdict("no_answer", str(missing))
    except GarbledOutput as cut:
        return Verdict(cut.code, cut.message.partition(", so garblegate")[0] + ".")
    return Verdict(warnings=list(dict.fromkeys(warnings)), degraded=degraded)
