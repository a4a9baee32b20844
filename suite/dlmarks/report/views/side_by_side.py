"""Set-ups side by side: two labels, or a resident input and one fed from the host."""

from collections.abc import Iterator

from dlmarks.estimates import Estimate, ratio
from dlmarks.progress import significant
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.charts import Bar, bar_chart, slug
from dlmarks.report.views.common import Part, differing_in, timed_cells
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks


def side_by_side_views(report: Report) -> Iterator[Part]:
    for group in differing_in(report.grids, "feed"):
        ordered = sorted(group, key=lambda grid: grid.setting.feed != "resident")
        yield from _side_by_side("Cost of feeding from the host", "feed", ordered, report)
    for group in differing_in(report.timing_grids, "label", "driver"):
        yield from _side_by_side("Side by side", "label", group, report)


def _side_by_side(title: str, field: str, group: list[Grid], report: Report) -> Iterator[Part]:
    """Each grid's times, and those of the later ones over the first's."""
    first = group[0]
    names = [getattr(grid.setting, field) or "no label" for grid in group]
    where = "/".join(
        p for p in first.name.replace("@", "/").split("/") if p not in (names[0], "label=None")
    )
    headers = ["network", "framework", *(f"{name}, ms" for name in names)]
    headers += [f"{name} / {names[0]}" for name in names[1:]]
    table = Table(f"{title}: {where}", headers, labels=2)
    bars: dict[str, list[Bar]] = {}
    for _, cell, ms in timed_cells([first]):
        others = [_counterpart(cell, grid) for grid in group[1:]]
        if not any(others):
            continue
        heading, row = report.heading(cell.workload), first.rows[cell.software]
        times = [Entry(with_margin(ms), marks=flag_marks(table, [cell]))]
        ratios = []
        for name, other in zip(names[1:], others, strict=True):
            if not other:
                times.append(NOTHING)
                ratios.append(NOTHING)
                continue
            rival, change = other[0], ratio(other[1], ms)
            times.append(Entry(with_margin(other[1]), marks=flag_marks(table, [rival])))
            ratios.append(Entry(with_margin(change, "x")))
            label, text = f"{row}, {name}" if names[2:] else row, f"{significant(change.value)}x"
            bar = Bar(label, change, text, series=cell.software.framework, cells=(cell, rival))
            bars.setdefault(heading, []).append(bar)
        table.rows.append(Row([Entry(heading), Entry(row), *times, *ratios]))
    yield table
    if bars:
        axis = f"time of {', '.join(names[1:])} over {names[0]}; 1 is no change"
        yield bar_chart(f"by-{field}-{slug(where)}", table.title, axis, bars.items())


def _counterpart(cell: Cell, grid: Grid) -> tuple[Cell, Estimate] | None:
    other = grid.columns.get(cell.workload, {}).get(cell.software)
    return (other, other.ms) if other and other.ms and other.counts else None
