"""The labelled rows that ship with the tests."""

from pathlib import Path

from garblegate import Guard
from garblegate.evaluation.figures import summarise
from garblegate.evaluation.replay import replay
from garblegate.evaluation.rows import read_rows

SAMPLES = Path(__file__).parents[1] / "samples"


def sample_figures(reference):
    rows = [row for file in sorted(SAMPLES.glob("*.jsonl")) for row in read_rows(file)]
    guards = (Guard(row.prompt, system=row.system, channel=row.channel, reference=reference) for row in rows)
    return summarise(list(map(replay, rows, guards)))


def some_samples(step):
    return [row for file in sorted(SAMPLES.glob("*.jsonl")) for row in read_rows(file)][::step]
