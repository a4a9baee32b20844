"""Sweeps over the batch size."""

from collections.abc import Iterator

from dlmarks.report.analysis.model import Report
from dlmarks.report.views.common import Part, curves, line_label, per_second, timed_cells
from dlmarks.report.views.language import is_of_language


def batch_views(report: Report) -> Iterator[Part]:
    swept = [g for g in report.grids if len({w.network for w in g.columns}) < len(g.columns)]
    swept = [grid for grid in swept if not is_of_language(grid)]  # which are drawn in tokens
    points = (
        (
            cell,
            report.titles[cell.workload.network],
            line_label(grid, cell, swept),
            (cell.workload.batch, per_second(cell.workload.batch, ms)),
        )
        for grid, cell, ms in timed_cells(swept)
    )
    texts = ("batches", "Throughput by batch size", "batch size", "samples a second")
    yield from curves(points, *texts, doubling_x=True, log_y=len(swept) > 1)
