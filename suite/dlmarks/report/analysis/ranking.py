"""Which device is the fastest, where that can be said at all."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from dlmarks.report.analysis.aggregates import Matchup, Pair
from dlmarks.report.analysis.grids import Grid


def over_strongest_baselines(matchups: Iterable[Matchup]) -> list[Matchup]:
    """One for each grid, against the baseline that is hardest to beat."""
    by_grid: dict[Grid, list[Matchup]] = defaultdict(list)
    for matchup in matchups:
        by_grid[matchup.grid].append(matchup)
    return [(_ordered(own, lambda p: p.speedup.value) or own)[0] for own in by_grid.values()]


def fastest_first(matchups: Sequence[Matchup]) -> list[Matchup] | None:
    """By their own times, since baselines may differ. None unless all machines share some work.

    Those in another precision, mode or step than the first follow, unranked.
    """
    work = matchups[0].grid.setting.work if matchups else None
    alike = [matchup for matchup in matchups if matchup.grid.setting.work == work]
    others = [matchup for matchup in matchups if matchup.grid.setting.work != work]
    if {m.grid.setting.machine for m in others} - {m.grid.setting.machine for m in alike}:
        return None
    ranked = _ordered(alike, lambda pair: pair.cell.ms.value if pair.cell.ms else math.inf)
    return [*ranked, *others] if ranked else None


def _ordered(matchups: Sequence[Matchup], figure: Callable[[Pair], float]) -> list[Matchup] | None:
    """Lowest first, on the cases that all have; else one lucky case could outrank a whole table."""
    figures: list[dict[Hashable, float]] = [
        {(pair.cell.software.framework, pair.cell.workload): figure(pair) for pair in matchup.pairs}
        for matchup in matchups
    ]
    shared = [case for own in figures[:1] for case in own if all(case in f for f in figures)]
    if not shared:
        return None
    scores = [statistics.geometric_mean(own[case] for case in shared) for own in figures]
    return [matchups[index] for index in sorted(range(len(scores)), key=scores.__getitem__)]
