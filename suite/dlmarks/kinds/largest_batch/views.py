"""The largest batches, and what stopped each search."""

from collections.abc import Iterator

from dlmarks.progress import significant
from dlmarks.report.analysis.model import Report
from dlmarks.report.views.common import Part
from dlmarks.report.views.table import NOTHING, Entry, Row, Table


def views(report: Report) -> Iterator[Part]:
    headers = ["device", "network", "framework", "stopped by", "largest batch", "GB"]
    table = Table("Largest batch that fits", headers, labels=4)
    table.legend.append("Verified at that batch, and found to within a sixteenth of it.")
    for grid in report.grids_for("largest-batch"):
        for cell in grid.cells:
            memory = cell.readings.device_memory or cell.readings.peak_memory
            labels = (grid.name, report.titles[cell.workload.network], grid.rows[cell.software])
            entries = [
                Entry((cell.reason or "").partition(":")[0]) if cell.ms else NOTHING,
                Entry(str(cell.workload.batch) if cell.ms else cell.status),
                Entry(significant(memory / 1e9, 2)) if memory else NOTHING,
            ]
            table.rows.append(Row([*map(Entry, labels), *entries]))
    yield table
