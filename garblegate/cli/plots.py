"""The doctor's plots, as bars in a terminal."""

from collections.abc import Sequence
from statistics import fmean

from rich.console import Console

from garblegate.backends.fingerprint import DAMAGE, HARMLESS, PLACES, Comparison
from garblegate.cli.terminal import printable
from garblegate.doctor.recall import Recall

BAR_WIDTH = 48
LABEL_WIDTH = 22
RECALL_STYLES = {"recalled": "green", "lost": "red", "refused": "dim"}


def plot_recall(console: Console, recalls: Sequence[Recall]) -> None:
    console.print()
    for recall in recalls:
        bar = _bar(recall.size, recalls[-1].size)
        console.print(f"{recall.tokens:>7,} {bar} {recall.outcome}", style=RECALL_STYLES[recall.outcome])
    console.print()


def plot_distances(console: Console, comparison: Comparison, prompts: Sequence[str]) -> None:
    """A bar for each passage, under those that give the scale."""
    harmless, damage = HARMLESS[comparison.method], DAMAGE[comparison.method]
    rows = [("Harmless, at most", harmless, "dim"), ("Damage, from", damage, "dim")]
    rows.append(("This back end", comparison.distance, "bold red" if comparison.is_damage else "bold green"))
    for start in range(0, len(prompts), PLACES):
        distance, label = fmean(comparison.distances[start : start + PLACES]), " ".join(prompts[start].split())
        rows.append((f"  {printable(label)[: LABEL_WIDTH - 3]}…", distance, "red" if distance >= damage else "green"))
    longest = max(distance for _, distance, _ in rows)
    console.print(f"\nDistance, by {comparison.method}")
    for label, distance, style in rows:
        console.print(f"{label:{LABEL_WIDTH}} {distance:.3f} {_bar(distance, longest)}", style=style)


def _bar(size: float, longest: float) -> str:
    return "█" * max(1, int(BAR_WIDTH * size / longest))
