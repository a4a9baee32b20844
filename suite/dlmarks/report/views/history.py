"""Frameworks by the date of their release, where a table spans years."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from dlmarks.estimates import geometric_mean, ratio
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell, Software
from dlmarks.report.views.charts import condition_notes
from dlmarks.report.views.common import Part, per_second, timed_cells
from dlmarks.report.views.curves import MAX_PANELS, Curves, Line, Point
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import Entry, Row, Table
from dlmarks.report.views.tables import flag_marks

_LEAST_YEARS = 3
_DAYS_A_YEAR = 365.25


def history_views(report: Report) -> Iterator[Part]:
    for number, grid in enumerate(report.grids):
        released = _release_dates(grid)
        years = list(map(_year, released.values()))
        if years and max(years) - min(years) >= _LEAST_YEARS:
            yield _table(grid, released)
            yield _figure(report, grid, released, f"history-{number + 1}" if number else "history")


def _release_dates(grid: Grid) -> dict[Software, date]:
    """Oldest first."""
    found = {}
    for _, cell, _ in timed_cells([grid]):
        with suppress(ValueError):
            found[cell.software] = date.fromisoformat(cell.extras.released or "")
    return dict(sorted(found.items(), key=lambda entry: entry[1]))


def _year(day: date) -> float:
    return day.year + (day.timetuple().tm_yday - 1) / _DAYS_A_YEAR


def _table(grid: Grid, released: dict[Software, date]) -> Table:
    oldest = next(iter(released))
    headers = ["framework", "released", f"speed over {grid.rows[oldest]}"]
    table = Table(f"By release date: {grid.name}", headers, labels=2)
    shared = [
        {software: cell.ms for software, cell in column.items() if cell.ms and cell.counts}
        for column in grid.columns.values()
        if all(software in column and column[software].counts for software in released)
    ]
    table.legend.append(
        f"The geometric mean over the {len(shared)} of {len(grid.columns)} columns that all have."
    )
    for software, day in released.items() if shared else ():
        speed = geometric_mean([ratio(times[oldest], times[software]) for times in shared])
        text = "1x" if software == oldest else with_margin(speed, "x")
        cells = (c for c in grid.cells if c.software in (oldest, software))
        entry = Entry(text, marks=flag_marks(table, cells))
        table.rows.append(Row([Entry(grid.rows[software]), Entry(str(day)), entry]))
    return table


def _figure(report: Report, grid: Grid, released: dict[Software, date], name: str) -> Curves:
    """A line joins the versions of one framework."""
    versions: dict[str, list[str]] = defaultdict(list)
    for software in released:
        versions[software.framework].append(software.version or "?")
    panels = []
    drawn: list[Cell] = []
    for workload, column in list(grid.columns.items())[:MAX_PANELS]:
        points: dict[str, list[Point]] = defaultdict(list)
        for software, day in released.items():
            if (cell := column.get(software)) and cell.ms and cell.counts:
                points[software.framework].append((_year(day), per_second(workload.batch, cell.ms)))
                drawn.append(cell)
        lines = [Line(f"{f} {', '.join(versions[f])}", f, own) for f, own in points.items()]
        panels += [(report.heading(workload), lines)] if lines else []
    title = f"Throughput by release date on {grid.name}"
    notes = condition_notes(drawn)
    return Curves(name, title, "release date", "samples a second", panels, notes, years=True)
