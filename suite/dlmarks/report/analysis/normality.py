"""Is a device as fast as it should be? Only its data sheet and its peers' results can say."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from dlmarks.catalog.expected import CPU_SLOWER_PERCENT, GPU_SLOWER_PERCENT, SHARE_OF_DATASHEET
from dlmarks.catalog.gpu import model_slug
from dlmarks.catalog.lookup import datasheet_of
from dlmarks.dimensions import CPU
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import Cell
from dlmarks.report.cells.pace import Cause, Hindrance

# By case, the time of each machine that ran it undisturbed.
_Times = dict[Hashable, dict[Hashable, float]]


@dataclass(frozen=True)
class Ground:
    """One thing that a device was held against."""

    kind: Literal["arithmetic", "memory", "peers"]
    share: float
    least: float
    peers: int = 0

    @property
    def is_met(self) -> bool:
        return self.share >= self.least


@dataclass(frozen=True)
class Normality:
    grid: Grid
    grounds: tuple[Ground, ...]
    # The likeliest of those that were measured.
    hindrance: Hindrance | None

    @property
    def shortfalls(self) -> list[Ground]:
        return [ground for ground in self.grounds if not ground.is_met]

    @property
    def outcome(self) -> Literal["normal", "slow", "unknown"]:
        if not self.grounds:
            return "unknown"
        return "slow" if self.shortfalls else "normal"


def judge_normality(grids: Sequence[Grid]) -> list[Normality]:
    """Imported and published times are neither judged nor a ground: nobody verified them."""
    measured = [grid for grid in grids if any(cell.run for cell in _verified(grid))]
    times: _Times = defaultdict(dict)
    for grid in (grid for grid in measured if not grid.setting.quick):
        for cell in _verified(grid):
            if cell.ms and not cell.disturbances:
                times[_case(cell)].setdefault(_unit(grid), cell.ms.value)
    return [
        Normality(
            grid,
            () if grid.setting.quick else (*_against_datasheet(grid), *_against_peers(grid, times)),
            _likeliest(grid),
        )
        for grid in measured
    ]


def _verified(grid: Grid) -> Iterator[Cell]:
    return (cell for cell in grid.cells if cell.status == "verified" and cell.ms)


def _unit(grid: Grid) -> Hashable:
    return grid.setting.host or grid.setting.source, grid.setting.card


def _case(cell: Cell) -> Hashable:
    at = cell.setting
    scale = (at.threads, at.ranks, at.nodes, at.is_loaded)
    return model_slug(at.model or at.device), at.work, scale, cell.software.framework, cell.workload


def _against_datasheet(grid: Grid) -> Iterator[Ground]:
    """By the best framework, since a slow library is no fault of the card."""
    sheet, cells = datasheet_of(grid.setting.model or ""), list(_verified(grid))
    if not sheet:
        return
    arithmetic = [
        Ground("arithmetic", tflops / peak, SHARE_OF_DATASHEET * cell.pace.clock_share)
        for cell in cells
        if (tflops := cell.pace.tflops or cell.extras.ceiling_tflops)
        and (peak := sheet.peak_tflops(cell.precision))
    ]
    if arithmetic:
        yield max(arithmetic, key=lambda ground: ground.share / ground.least)
    rate = max(cell.pace.gb_per_s or cell.extras.ceiling_gb_per_s or 0 for cell in cells)
    if rate and sheet.gb_per_s:
        yield Ground("memory", rate / sheet.gb_per_s, SHARE_OF_DATASHEET)


def _against_peers(grid: Grid, times: _Times) -> Iterator[Ground]:
    own, speeds = _unit(grid), []
    peers: set[Hashable] = set()
    for cell in _verified(grid):
        others = {unit: ms for unit, ms in times[_case(cell)].items() if unit != own}
        if others and cell.ms:
            speeds.append(statistics.median(others.values()) / cell.ms.value)
            peers.update(others)
    if speeds:
        percent = CPU_SLOWER_PERCENT if grid.setting.device == CPU else GPU_SLOWER_PERCENT
        yield Ground("peers", statistics.geometric_mean(speeds), 1 - percent / 100, len(peers))


def _likeliest(grid: Grid) -> Hindrance | None:
    seen = (hindrance for cell in grid.cells for hindrance in cell.pace.hindrances)
    return min(seen, key=lambda hindrance: get_args(Cause).index(hindrance.cause), default=None)
