"""Geometric means, best times and speedups, over only what was measured on both sides."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dlmarks.estimates import Estimate, geometric_mean, ratio
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import Cell, Workload


@dataclass(frozen=True)
class Geomean:
    grid: Grid
    workload: Workload
    cells: tuple[Cell, ...]
    ms: Estimate
    forward_ms: Estimate | None

    @property
    def frameworks(self) -> list[str]:
        return [cell.software.framework for cell in self.cells]


@dataclass(frozen=True)
class Best:
    grid: Grid
    cell: Cell
    # A rival that the intervals cannot tell from it.
    tied_with: Cell | None
    # The runner-up's time over its own; None if it had no rival.
    lead: Estimate | None


@dataclass(frozen=True)
class Pair:
    """One framework and network on both devices."""

    cell: Cell
    baseline: Cell
    speedup: Estimate

    @property
    def is_across_versions(self) -> bool:
        ours, theirs = self.cell, self.baseline
        same_generation = ours.setting.published == theirs.setting.published
        return ours.software.version != theirs.software.version or not same_generation


@dataclass(frozen=True)
class Speedup:
    """One network's speedup: the geometric mean of its frameworks' ratios."""

    grid: Grid
    baseline: Grid
    workload: Workload
    pairs: tuple[Pair, ...]
    speedup: Estimate
    # The fastest framework of each side, which no slow framework on the baseline can inflate.
    best: Pair | None = None

    @property
    def frameworks(self) -> list[str]:
        return [pair.cell.software.framework for pair in self.pairs]


@dataclass(frozen=True)
class Span:
    lowest: Estimate
    highest: Estimate

    @classmethod
    def of(cls, estimates: Iterable[Estimate]) -> "Span":
        ordered = sorted(estimates, key=lambda estimate: estimate.value)
        return cls(ordered[0], ordered[-1])


@dataclass(frozen=True)
class Matchup:
    """All the speedups of one grid over one baseline."""

    grid: Grid
    baseline: Grid
    speedups: tuple[Speedup, ...]

    @property
    def pairs(self) -> list[Pair]:
        return [pair for speedup in self.speedups for pair in speedup.pairs]

    @property
    def averaged(self) -> Span:
        return Span.of(speedup.speedup for speedup in self.speedups)

    @property
    def best_pairs(self) -> list[Pair]:
        return [speedup.best for speedup in self.speedups if speedup.best]

    @property
    def best_against_best(self) -> Span:
        return Span.of(pair.speedup for pair in self.best_pairs)

    @property
    def has_choice(self) -> bool:
        """With one framework on each side, the best against the best would say nothing new."""
        return any(speedup.pairs != (speedup.best,) for speedup in self.speedups)

    @property
    def over_all_pairs(self) -> Span:
        return Span.of(pair.speedup for pair in self.pairs)

    @property
    def by_framework(self) -> dict[str, Span]:
        found: dict[str, list[Estimate]] = {}
        for pair in self.pairs:
            found.setdefault(pair.cell.software.framework, []).append(pair.speedup)
        return {framework: Span.of(speedups) for framework, speedups in found.items()}


def geomeans_of(grid: Grid) -> list[Geomean]:
    """Each framework counts once, by its newest version."""
    means = []
    for workload, frameworks in grid.counted.items():
        cells = tuple(versions[0] for versions in frameworks.values())
        mean = geometric_mean([_time(cell) for cell in cells])
        forward = [cell.forward_ms for cell in cells if cell.forward_ms]
        forward_mean = geometric_mean(forward) if len(forward) == len(cells) else None
        means.append(Geomean(grid, workload, cells, mean, forward_mean))
    return means


def best_of(grid: Grid) -> list[Best]:
    found = []
    for frameworks in grid.counted.values():
        cells = (cell for versions in frameworks.values() for cell in versions)
        winner, *rivals = sorted(cells, key=lambda cell: _time(cell).value)
        lead = ratio(_time(rivals[0]), _time(winner)) if rivals else None
        is_tied = lead is not None and (lead.low or lead.value) <= 1
        found.append(Best(grid, winner, rivals[0] if is_tied else None, lead))
    return found


def match_up(grid: Grid, baseline: Grid) -> Matchup | None:
    speedups = []
    for workload, ours in grid.counted.items():
        theirs = baseline.counted.get(workload, {})
        shared = (_pair(cells, theirs[name]) for name, cells in ours.items() if name in theirs)
        if pairs := tuple(shared):
            mean = geometric_mean([pair.speedup for pair in pairs])
            best = _paired(_fastest(ours), _fastest(theirs))
            speedups.append(Speedup(grid, baseline, workload, pairs, mean, best))
    return Matchup(grid, baseline, tuple(speedups)) if speedups else None


def _pair(ours: Sequence[Cell], theirs: Sequence[Cell]) -> Pair:
    """The same stack on both sides, else the same version, else the newest of each."""
    cell, baseline = min(
        ((a, b) for a in ours for b in theirs),
        key=lambda p: (
            p[0].software != p[1].software,
            p[0].software.version != p[1].software.version,
        ),
    )
    return _paired(cell, baseline)


def _fastest(frameworks: dict[str, list[Cell]]) -> Cell:
    cells = (cell for versions in frameworks.values() for cell in versions)
    return min(cells, key=lambda cell: _time(cell).value)


def _paired(cell: Cell, baseline: Cell) -> Pair:
    return Pair(cell, baseline, ratio(_time(baseline), _time(cell)))


def _time(cell: Cell) -> Estimate:
    assert cell.ms
    return cell.ms
