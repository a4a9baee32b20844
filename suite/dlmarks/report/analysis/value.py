"""Speed for the energy and for the money, on the cases that all the devices ran."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate, geometric_mean, ratio
from dlmarks.report.analysis.baselines import grids_named
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.prices import Price
from dlmarks.report.cells.cell import Cell, Workload

# A price of purchase is given for this much money, so that the figure is not a tiny fraction.
MONEY = 1000
_Case = tuple[Workload, str]


@dataclass(frozen=True)
class Value:
    grid: Grid
    cells: tuple[Cell, ...]
    price: Price | None

    @property
    def samples_per_s(self) -> Estimate:
        rates = (
            ratio(Estimate(1e3 * cell.workload.batch, 0, 1), cell.ms)
            for cell in self.cells
            if cell.ms
        )
        return geometric_mean(list(rates))

    @property
    def cost(self) -> float | None:
        """A price is that of one GPU, or of one node's CPUs."""
        setting = self.grid.setting
        count = setting.nodes if setting.device == CPU else setting.ranks
        return self.price.amount * count if self.price else None

    @property
    def for_the_money(self) -> Estimate | None:
        """Samples for one unit of money if it is rented, and else samples a second for MONEY."""
        if not (self.price and self.cost):
            return None
        return self.samples_per_s.scaled((3600 if self.price.is_hourly else MONEY) / self.cost)


def samples_per_joule(cells: Sequence[Cell]) -> float | None:
    """Their geometric mean, if the GPU told its energy in every one."""
    rates = [c.workload.batch / c.readings.energy_j for c in cells if c.ms and c.readings.energy_j]
    return statistics.geometric_mean(rates) if rates and len(rates) == len(cells) else None


def values_of(
    grids: Sequence[Grid], prices: Sequence[Price], notes: list[str]
) -> list[list[Value]]:
    """In groups that did the same work. With prices, of the devices that have one."""
    priced = _priced(grids, prices)
    metered = [grid for grid in grids if any(cell.readings.energy_j for cell in grid.cells)]
    groups: dict[object, list[Grid]] = defaultdict(list)
    for grid in priced or metered:
        if grid.counted:
            groups[grid.setting.work, grid.setting.quick].append(grid)
        elif priced:
            notes.append(f"No speed for the money of {grid.name}: it has no verified time.")
    found = []
    for group in groups.values():
        if cases := [case for case in _cases(group[0]) if all(_has(g, case) for g in group)]:
            found.append([Value(grid, _cells(grid, cases), priced.get(grid)) for grid in group])
        elif priced:
            raise DlmarksError(
                f"{', '.join(grid.name for grid in group)} have no case in common",
                fix="give prices only to devices that ran the same networks at the same batch",
            )
    return found


def _priced(grids: Sequence[Grid], prices: Sequence[Price]) -> dict[Grid, Price]:
    priced: dict[Grid, Price] = {}
    for price in prices:
        for grid in grids_named(grids, price.device, "device"):
            if priced.setdefault(grid, price) != price:
                raise DlmarksError(f"{grid.name} has two prices", fix="give each device one")
    if len({price.is_hourly for price in prices}) > 1:
        raise DlmarksError(
            "a price of purchase cannot be ranked against an amount an hour",
            fix="give all prices in one way; to spread a purchase, divide it by its hours of use",
        )
    return priced


def _cases(grid: Grid) -> list[_Case]:
    return [(workload, name) for workload, names in grid.counted.items() for name in names]


def _has(grid: Grid, case: _Case) -> bool:
    return case[1] in grid.counted.get(case[0], {})


def _cells(grid: Grid, cases: Sequence[_Case]) -> tuple[Cell, ...]:
    return tuple(grid.counted[workload][framework][0] for workload, framework in cases)
