"""Rates and medians over replays, each with its 95% confidence interval."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from scipy.special import bdtr, betaincinv  # scipy.stats takes over a second to import

from garblegate.evaluation.replay import Replay

TAIL = 0.025


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    of: int
    low: float
    high: float

    def __str__(self) -> str:
        digits = 2 if self.high < 0.05 else 0
        return f"{self.count}, {self.count / self.of:.{digits}%} ({self.low:.{digits}%} to {self.high:.{digits}%})"


@dataclass(frozen=True, slots=True)
class Median:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.0f} ({self.low:.0f} to {self.high:.0f})"


Figures = dict[str, int | str | Rate | Median | None]


def rate(outcomes: Iterable[bool]) -> Rate | None:
    """With the exact interval of Clopper and Pearson."""
    if not (flags := list(outcomes)):
        return None
    yes, no = sum(flags), len(flags) - sum(flags)
    low, high = betaincinv(yes, no + 1, TAIL) if yes else 0, betaincinv(yes + 1, no, 1 - TAIL) if no else 1
    return Rate(yes, yes + no, float(low), float(high))


def middle(values: Iterable[float]) -> Median | None:
    if not (ordered := sorted(values)):
        return None
    rank = bisect_left(range(len(ordered)), TAIL, lo=1, key=lambda below: bdtr(below, len(ordered), 0.5))
    return Median(median(ordered), ordered[rank - 1], ordered[-rank])


def of_good(replays: Sequence[Replay]) -> Figures:
    return {
        "rows": len(replays),
        "false cuts": rate(replay.wrong for replay in replays),
        "first release": middle(replay.first_release or 0 for replay in replays),
        "lag": middle(replay.lag for replay in replays),
        "read by the model": f"{sum(r.scored for r in replays) / max(sum(r.fed for r in replays), 1):.1%}",
    }


def of_bad(replays: Sequence[Replay]) -> Figures:
    return {
        "rows": len(replays),
        "caught": rate(replay.caught for replay in replays),
        "delay": middle(r.fed - (r.row.onset or 0) for r in replays if r.caught and r.row.onset_exact),
        "clean start": rate(r.caught and not r.released for r in replays if r.row.onset == 0),
    }


def summarise(replays: Sequence[Replay]) -> dict[str, dict[str, Figures]]:
    """Good rows by group, language and genre; bad rows by group and kind."""
    bad = [replay for replay in replays if replay.row.onset is not None]
    return {
        "good": _by_part([replay for replay in replays if replay.row.onset is None], ("lang", "genre"), of_good),
        "bad": _by_part([replay for replay in bad if not replay.row.has_other_prompt], ("kind",), of_bad),
        "bad under other prompts": _by_part([replay for replay in bad if replay.row.has_other_prompt], (), of_bad),
    }


def _by_part(
    replays: Sequence[Replay], fields: Sequence[str], figures: Callable[[Sequence[Replay]], Figures]
) -> dict[str, Figures]:
    parts: defaultdict[tuple[str, ...], list[Replay]] = defaultdict(list)
    for replay in replays:
        parts[replay.row.group,].append(replay)
        for field in fields:
            if value := getattr(replay.row, field):
                parts[replay.row.group, field, value].append(replay)
    return {" ".join(part): figures(parts[part]) for part in sorted(parts)}
