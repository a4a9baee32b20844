"""What the views share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from dlmarks.estimates import Estimate, ratio
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import Cell, Setting
from dlmarks.report.views.charts import Chart, condition_notes
from dlmarks.report.views.curves import Curves, Point, panels_of
from dlmarks.report.views.heat_map import HeatMap
from dlmarks.report.views.table import Table

Figure = Chart | Curves | HeatMap
Part = Table | Figure


def alike_but_for(grids: Iterable[Grid], *names: str) -> list[list[Grid]]:
    """The grids, grouped by every field of their settings other than these."""
    groups: dict[Setting, list[Grid]] = defaultdict(list)
    blank: dict[str, Any] = dict.fromkeys(names)
    for grid in grids:
        # Two runs on one host are one machine; two tables with no host are not.
        source = "" if grid.setting.host else grid.setting.source
        groups[replace(grid.setting, source=source, **blank)].append(grid)
    return list(groups.values())


def differing_in(grids: Iterable[Grid], *names: str) -> list[list[Grid]]:
    """Groups of two or more grids whose settings are the same but for these fields."""
    groups = alike_but_for(grids, *names)
    return [g for g in groups if len({getattr(x.setting, names[0]) for x in g}) > 1]


def timed_cells(grids: Iterable[Grid]) -> Iterator[tuple[Grid, Cell, Estimate]]:
    return ((g, cell, cell.ms) for g in grids for cell in g.cells if cell.ms and cell.counts)


def exactly(value: float) -> Estimate:
    return Estimate(value, 0, 1)


def per_second(amount: float, ms: Estimate) -> Estimate:
    return ratio(exactly(1e3 * amount), ms)


def line_label(grid: Grid, cell: Cell, grids: list[Grid]) -> str:
    return grid.rows[cell.software] + (f" on {grid.name}" if len(grids) > 1 else "")


def curves(
    points: Iterable[tuple[Cell, str, str, Point]], *texts: str, **scales: bool
) -> Iterator[Curves]:
    """From each point's cell, panel and line, if they make any line at all."""
    listed = list(points)
    panels, notes = panels_of(
        (panel, line, c.software.framework, p) for c, panel, line, p in listed
    )
    if panels:
        name, title, x_axis, y_axis = texts
        notes += condition_notes([cell for cell, *_ in listed])
        eras = dict.fromkeys(
            cell.setting.published for cell, *_ in listed if cell.setting.published
        )
        notes += [f"With published times, from another software generation: {era}." for era in eras]
        yield Curves(name, title, x_axis, y_axis, panels, notes, **scales)
