"""Geometric means and speedups, over only what was measured on both sides."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dlmarks.errors import DlmarksError, unknown_name
from dlmarks.report.cells import Cell, Setting, Software, Workload
from dlmarks.report.estimates import Estimate, geometric_mean, ratio


@dataclass(frozen=True)
class Geomean:
    setting: Setting
    workload: Workload
    cells: tuple[Cell, ...]
    ms: Estimate
    forward_ms: Estimate | None

    @property
    def frameworks(self) -> list[str]:
        return [cell.software.framework for cell in self.cells]


@dataclass(frozen=True)
class Pair:
    cell: Cell
    baseline: Cell
    speedup: Estimate


@dataclass(frozen=True)
class Speedup:
    setting: Setting
    baseline: Setting
    workload: Workload
    pairs: tuple[Pair, ...]
    speedup: Estimate

    @property
    def frameworks(self) -> list[str]:
        return [pair.cell.software.framework for pair in self.pairs]


@dataclass
class Grid:
    """One setting's cells: software down, workloads across."""

    setting: Setting
    columns: dict[Workload, dict[Software, Cell]] = field(default_factory=dict)

    @property
    def cells(self) -> list[Cell]:
        return [cell for column in self.columns.values() for cell in column.values()]

    @property
    def rows(self) -> list[Software]:
        return list(dict.fromkeys(row for column in self.columns.values() for row in column))

    def by_framework(self, workload: Workload) -> dict[str, list[Cell]]:
        """The cells that count, newest version first."""
        found = defaultdict(list)
        for cell in self.columns.get(workload, {}).values():
            if cell.counts:
                found[cell.software.framework].append(cell)
        return {name: sorted(cells, key=_newness, reverse=True) for name, cells in found.items()}


def grids_of(cells: Iterable[Cell]) -> list[Grid]:
    grids: dict[Setting, Grid] = {}
    for cell in cells:
        grid = grids.setdefault(cell.setting, Grid(cell.setting))
        grid.columns.setdefault(cell.workload, {})[cell.software] = cell
    return list(grids.values())


def geomeans_of(grid: Grid) -> list[Geomean]:
    """Each framework counts once, by its newest version."""
    means = []
    for workload in grid.columns:
        cells = tuple(versions[0] for versions in grid.by_framework(workload).values())
        forward = [cell.forward_ms for cell in cells if cell.forward_ms]
        if cells:
            mean = geometric_mean([cell.ms for cell in cells if cell.ms])
            forward_mean = geometric_mean(forward) if len(forward) == len(cells) else None
            means.append(Geomean(grid.setting, workload, cells, mean, forward_mean))
    return means


def speedups_of(grid: Grid, baseline: Grid) -> list[Speedup]:
    speedups = []
    for workload in grid.columns:
        theirs = baseline.by_framework(workload)
        pairs = tuple(
            _pair(cells, theirs[framework])
            for framework, cells in grid.by_framework(workload).items()
            if framework in theirs
        )
        if pairs:
            mean = geometric_mean([pair.speedup for pair in pairs])
            speedups.append(Speedup(grid.setting, baseline.setting, workload, pairs, mean))
    return speedups


def baselines_for(grid: Grid, grids: Sequence[Grid], device: str) -> list[Grid]:
    """The baseline of the grid's own run if it has one, else the one machine that fits."""
    setting = grid.setting
    if setting.device == device:
        return []
    fitting = [g for g in grids if g.setting.device == device and g.setting.work == setting.work]
    if own := [g for g in fitting if g.setting.source == setting.source]:
        return own
    sources = list(dict.fromkeys(g.setting.source for g in fitting))
    if len(sources) > 1:
        raise DlmarksError(
            f"the baseline '{device}' fits several runs: {', '.join(sources)}",
            fix="name only one of them",
        )
    return fitting


def require_device(device: str, grids: Sequence[Grid]) -> None:
    devices = [grid.setting.device for grid in grids]
    if device not in devices:
        raise unknown_name("baseline", device, devices)


def _pair(ours: Sequence[Cell], theirs: Sequence[Cell]) -> Pair:
    """The same stack on both sides where there is one, else the newest of each."""
    same = ((a, b) for a in ours for b in theirs if a.software == b.software)
    cell, baseline = next(same, (ours[0], theirs[0]))
    assert cell.ms
    assert baseline.ms
    return Pair(cell, baseline, ratio(baseline.ms, cell.ms))


def _newness(cell: Cell) -> list[list[int]]:
    versions = (cell.software.version, cell.software.cuda, cell.software.cudnn)
    return [[int(part) for part in re.findall(r"\d+", version or "")] for version in versions]
