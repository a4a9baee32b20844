"""What users' own scripts printed."""

from collections.abc import Iterator

from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell
from dlmarks.report.cells.extras import Metric
from dlmarks.report.views.common import Part
from dlmarks.report.views.numbers import metric_text, with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import describe_grid, flag_marks


def views(report: Report) -> Iterator[Part]:
    runs: dict[str, list[tuple[Grid, Cell]]] = {}
    for grid in report.grids_for("script"):
        for cell in grid.cells:
            runs.setdefault(cell.workload.network, []).append((grid, cell))
    return (_table(report.titles[name], found) for name, found in runs.items())


def _table(title: str, runs: list[tuple[Grid, Cell]]) -> Table:
    grids = list(dict.fromkeys(grid for grid, _ in runs))
    headers = [g.rows[c.software] + (f" on {g.name}" if grids[1:] else "") for g, c in runs]
    where = "" if grids[1:] else f" on {grids[0].name}: {describe_grid(grids[0])}"
    table = Table(f"{title}{where}", ["metric", *headers])
    table.legend.append("Unverified: dlmarks cannot check what a script computes or prints.")
    if any(m.lowest != m.highest for _, cell in runs for m in cell.metrics):
        table.legend.append("The median of the processes, and in brackets their range.")
    for work in dict.fromkeys(filter(None, (cell.extras.extra_work for _, cell in runs))):
        table.legend.append(f"Its image has no Python, so the wall time includes {work}.")
    by_name = [{metric.title: metric for metric in cell.metrics} for _, cell in runs]
    for name in dict.fromkeys(name for metrics in by_name for name in metrics):
        entries = (_entry(metrics[name]) if name in metrics else NOTHING for metrics in by_name)
        table.rows.append(Row([Entry(name), *entries]))
    totals = (
        Entry(with_margin(c.ms.scaled(1e-3)) if c.ms else c.status, marks=flag_marks(table, [c]))
        for _, c in runs
    )
    table.rows.append(Row([Entry("wall time, s"), *totals], is_summary=bool(table.rows)))
    return table


def _entry(metric: Metric) -> Entry:
    value, lowest, highest = map(metric_text, (metric.value, metric.lowest, metric.highest))
    return Entry(value if metric.lowest == metric.highest else f"{value} ({lowest} to {highest})")
