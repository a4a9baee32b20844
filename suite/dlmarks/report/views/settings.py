"""What precisions and modes bring: ceilings, compile times and the gain of one over another."""

from collections.abc import Iterator

from dlmarks.estimates import ratio
from dlmarks.progress import significant
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.views.common import Part, alike_but_for
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks


def setting_views(report: Report) -> Iterator[Part]:
    for group in alike_but_for(report.grids, "precision", "mode"):
        yield from _gain_tables(report, group)
    yield _compile_table(report)


def _gain_tables(report: Report, group: list[Grid]) -> Iterator[Table]:
    plain = next((g for g in group if g.setting.work[:2] == ("fp32", "standard")), None)
    if not plain:
        return
    headers = ["settings", "framework", *map(report.heading, plain.columns)]
    table = Table(f"Speedup over {plain.name}", headers, labels=2)
    table.legend.append("Each stack against itself in fp32 and the standard mode.")
    for grid in (grid for grid in group if grid is not plain):
        for software, label in grid.rows.items():
            entries = []
            for workload, column in plain.columns.items():
                base, cell = column.get(software), grid.columns.get(workload, {}).get(software)
                if base and cell and base.ms and cell.ms and base.counts and cell.counts:
                    gain = with_margin(ratio(base.ms, cell.ms), "x")
                    entries.append(Entry(gain, marks=flag_marks(table, [base, cell])))
                else:
                    entries.append(NOTHING)
            if any(entry is not NOTHING for entry in entries):
                settings = f"{grid.setting.precision}, {grid.setting.mode}"
                table.rows.append(Row([Entry(settings), Entry(label), *entries]))
    yield table


def _compile_table(report: Report) -> Table:
    headers = ["device", "framework", "network", "afresh", "from the cache"]
    table = Table("Seconds to compile the step", headers, labels=3, is_detail=True)
    table.legend.append("The first step, less a timed one. No time above includes it.")
    for grid in report.grids:
        for cell in grid.cells:
            seconds = (cell.extras.compile_s, cell.extras.cached_compile_s)
            if any(value is not None for value in seconds):
                labels = (grid.name, grid.rows[cell.software], report.heading(cell.workload))
                entries = [_figure(value, 2) for value in seconds]
                table.rows.append(Row([*map(Entry, labels), *entries]))
    return table


def ceiling_table(report: Report) -> Table:
    table = Table("Ceilings", ["device", "precision", "TFLOP/s", "GB/s"], labels=2)
    table.legend.append(
        "A large matrix product and a sum in memory, by the best framework while undisturbed."
    )
    for grid in report.grids:
        found = {cell.precision: cell.extras for cell in grid.cells if cell.extras.ceiling_tflops}
        for precision, extras in found.items():
            rates = [_figure(extras.ceiling_tflops, 3), _figure(extras.ceiling_gb_per_s, 3)]
            table.rows.append(Row([Entry(grid.name), Entry(precision), *rates]))
    return table


def _figure(value: float | None, digits: int) -> Entry:
    return NOTHING if value is None else Entry(significant(value, digits) if value else "0")
