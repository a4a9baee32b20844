"""The link to the GPU: copies over it, what feeding through it costs, and set-ups side by side."""

from collections.abc import Iterator

from dlmarks.hardware.link import pcie_rate
from dlmarks.report.cells import Cell, gigabytes_per_second
from dlmarks.report.charts import Bar, bar_chart, slug
from dlmarks.report.estimates import Estimate, ratio
from dlmarks.report.grids import Grid
from dlmarks.report.model import Report
from dlmarks.report.numbers import significant, with_margin
from dlmarks.report.table import NOTHING, Entry, Row, Table
from dlmarks.report.tables import flag_marks
from dlmarks.report.views.common import Part, differing_in, line_label, per_second, timed_cells

# Below this, a copy's time is its latency and says nothing of bandwidth.
_BYTES_FOR_BANDWIDTH = 1 << 16


def link_views(report: Report) -> Iterator[Part]:
    yield from _copies(report)
    for group in differing_in(report.grids, "feed"):
        ordered = sorted(group, key=lambda grid: grid.setting.feed != "resident")
        yield from _side_by_side("Cost of feeding from the host", "feed", ordered, report)
    everything = [*report.grids, *report.grids_for("transfer")]
    for group in differing_in(everything, "label", "driver"):
        yield from _side_by_side("Side by side", "label", group, report)


def _copies(report: Report) -> Iterator[Part]:
    headers = ["device", "copy", "framework", "µs", "GB/s", "link", "of its rate"]
    table = Table("Copies between host and GPU", headers, labels=3)
    table.legend.append("Each copy is waited for, so the time of a small one is the latency.")
    grids = report.grids_for("transfer")
    bars: dict[str, list[Bar]] = {}
    for grid, cell, ms in timed_cells(grids):
        title, size = report.heading(cell.workload), cell.extras.bytes or 0
        rate = gigabytes_per_second(cell) if size >= _BYTES_FOR_BANDWIDTH else None
        found = cell.readings
        peak = pcie_rate(found.pcie_generation, found.pcie_width)
        share = f"{rate / peak:.0%}" if rate and peak else ""
        link = f"PCIe {found.pcie_generation} x{found.pcie_width}, {peak:.1f} GB/s" if peak else "-"
        entries = [
            *map(Entry, (grid.name, title, grid.rows[cell.software])),
            Entry(with_margin(ms.scaled(1e3)), marks=flag_marks(table, [cell])),
            Entry(significant(rate)) if rate else NOTHING,
            Entry(link),
            Entry(share or "-"),
        ]
        table.rows.append(Row(entries))
        if rate:
            text = significant(rate) + (f" ({share})" if share else "")
            label, end = line_label(grid, cell, grids), per_second(size / 1e9, ms)
            bars.setdefault(title, []).append(
                Bar(label, end, text, series=cell.software.framework, cells=(cell,))
            )
    yield table
    if bars:
        yield bar_chart(
            "copies", "Bandwidth of copies", "GB/s, and share of the link's rate", bars.items()
        )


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
    return (
        (other, other.ms)
        if other and other.ms and other.counts and other.is_same_network(cell)
        else None
    )
