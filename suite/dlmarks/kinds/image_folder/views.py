"""How fast the user's images reach each network, by the number of the loader's workers."""

from collections.abc import Iterator

from dlmarks.estimates import Estimate
from dlmarks.progress import significant
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.common import Part, curves, per_second
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.real_data import WAITING_LEGEND, Labels, waiting_entries
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks

_CACHED = "The folder is so small that files were read again, from memory and not from the disk."


def views(report: Report) -> Iterator[Part]:
    grids = report.grids_for("image-folder")
    labels = Labels(grids, with_workers=False)
    sweeps: dict[tuple[str, str], list[Cell]] = {}
    for grid in grids:
        for cell in grid.cells:
            sweeps.setdefault((report.heading(cell.workload), labels.of(grid, cell)), []).append(
                cell
            )
    headers = ["network", "framework", "workers", "fed", "synthetic", "reading", "waiting", "limit"]
    table = Table(f"Images a second from a folder{labels.where}", headers, labels=2)
    table.legend += [
        "Fed is with the loader, synthetic is without it, and reading is the files alone.",
        WAITING_LEGEND,
    ]
    points = []
    for names, cells in sweeps.items():
        for cell in sorted(cells, key=_workers):
            texts = (*names, str(_workers(cell)))
            table.rows.append(
                Row([*map(Entry, texts), *_rates(table, cell), *waiting_entries(cell)])
            )
            if cell.ms and cell.counts:
                rate = per_second(cell.workload.batch, cell.ms)
                points.append((cell, *names, (_workers(cell), rate)))
    yield table
    yield from curves(points, "workers", "Throughput by workers", "workers", "images a second")


def _workers(cell: Cell) -> int:
    return cell.setting.loader_workers or 0


def _rates(table: Table, cell: Cell) -> list[Entry]:
    data, batch = cell.real_data, cell.workload.batch
    if not (cell.ms and data.synthetic_ms and data.read_samples_per_s):
        return [Entry(cell.status), NOTHING, NOTHING]
    notes = [_CACHED] * ((data.folder_passes or 0) > 1)
    notes += ["Unverified: its step did not match the reference."] * (not cell.counts)
    marks = (*table.mark(*notes), *flag_marks(table, [cell]))
    return [
        Entry(with_margin(per_second(batch, cell.ms)), marks=marks),
        Entry(significant(per_second(batch, Estimate(data.synthetic_ms)).value)),
        Entry(significant(data.read_samples_per_s)),
    ]
