"""The rates of copies, beside that of the link."""

from collections.abc import Iterator

from dlmarks.hardware.link import pcie_rate
from dlmarks.progress import significant
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import gigabytes_per_second
from dlmarks.report.views.charts import Bar, bar_chart
from dlmarks.report.views.common import Part, line_label, per_second, timed_cells
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks

# Below this, a copy's time is its latency and says nothing of bandwidth.
_BYTES_FOR_BANDWIDTH = 1 << 16


def views(report: Report) -> Iterator[Part]:
    headers = ["device", "copy", "framework", "µs", "GB/s", "link", "of its rate"]
    table = Table(
        "Copies between host and GPU",
        headers,
        labels=3,
        minor=("link",),
        is_detail=bool(report.grids),
    )
    table.legend.append("Each copy is waited for, so the time of a small one is the latency.")
    table.legend.append("The last column is the share of what its PCIe connection can carry.")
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
