"""Detection beside two other guards, each with its default settings.

python -m benchmarks.detection healthy.jsonl odd.jsonl ...    (needs the `bench` extra)
"""

import sys
from pathlib import Path

from degen_guard import DegenGuard
from rich.console import Console
from rich.table import Table
from simurg import Simurg

from garblegate import GarbledOutput, Guard
from garblegate.evaluation.figures import summarise
from garblegate.evaluation.replay import replay
from garblegate.evaluation.rows import read_rows

CUT = ("garbage", "", "peer", 0)


class SimurgGuard:
    def __init__(self, prompt):
        self._simurg = Simurg()

    def feed(self, chunk):
        return self._released(self._simurg.feed(chunk))

    def finish(self, reason):
        return self._released(self._simurg.finish())

    def _released(self, verdict):
        if verdict.state == "corrupt":
            raise GarbledOutput(*CUT)
        return verdict.released


class DegenerationGuard:
    def __init__(self, prompt):
        self._guard = DegenGuard()

    def feed(self, chunk):
        if self._guard.feed(chunk)[0]:
            raise GarbledOutput(*CUT)
        return chunk

    def finish(self, reason):
        return ""


GUARDS = {
    "garblegate --no-reference": lambda prompt: Guard(prompt, reference=False),
    "simurg": SimurgGuard,
    "llm-degen-guard": DegenerationGuard,
}


def figures_of(make_guard, rows):
    summary = summarise([replay(row, make_guard(row.prompt)) for row in rows])
    groups = {name: figures for name, figures in (summary["good"] | summary["bad"]).items() if " " not in name}
    return {f"{group}: {name}": value for group, figures in groups.items() for name, value in figures.items()}


def main():
    rows = [row for name in sys.argv[1:] for row in read_rows(Path(name))]
    columns = [figures_of(make_guard, rows) for make_guard in GUARDS.values()]
    table = Table("", *GUARDS)
    for name in columns[0]:
        table.add_row(name, *(str(column[name]) for column in columns))
    Console(width=160).print(table)


if __name__ == "__main__":
    main()
