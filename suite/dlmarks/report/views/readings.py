"""What the devices were doing while they were timed."""

from collections.abc import Callable

from dlmarks.progress import significant
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks

_GPU_COLUMNS = ("busy", "GB", "MHz", "°C", "W", "J a step", "PCIe")
_MEMORY_NOTES = {
    "compiled": "JAX's GB is what its compiler laid out for the step.",
    "reserved": "Under CUDA graphs, PyTorch's GB is what it kept reserved, with autotuning.",
    "since-start": "TensorFlow 1's GB includes what it used while autotuning.",
}


def reading_tables(report: Report) -> list[Table]:
    return [_gpu_table(report), _cpu_table(report)]


def _gpu_table(report: Report) -> Table:
    table = Table("GPUs while timed", ["device", "framework", "network", *_GPU_COLUMNS], labels=3)
    table.legend.append(
        "Mean load, power and energy; peak memory and temperature; median clock. GB is what the "
        "framework held, or else all in use on the GPU. A dash is unknown."
    )
    methods = {cell.readings.device_memory_method for grid in report.grids for cell in grid.cells}
    table.legend += [text for method, text in _MEMORY_NOTES.items() if method in methods]
    for grid in report.grids:
        for cell in grid.cells:
            entries = _gpu_entries(cell)
            if any(entry is not NOTHING for entry in entries):
                heading = Entry(report.heading(cell.workload), marks=flag_marks(table, [cell]))
                labels = [Entry(grid.name), Entry(grid.rows[cell.software]), heading]
                table.rows.append(Row([*labels, *entries]))
    return table


def _gpu_entries(cell: Cell) -> list[Entry]:
    found = cell.readings
    has_link = found.pcie_generation and found.pcie_width
    return [
        _known(found.utilisation, "{:.0%}".format),
        _known(found.device_memory or found.memory_used, _gigabytes),
        _known(found.sm_clock_mhz, str),
        _known(found.temperature_c, str),
        _known(found.power_w, "{:.0f}".format),
        _known(found.energy_j, significant),
        Entry(f"{found.pcie_generation} x{found.pcie_width}") if has_link else NOTHING,
    ]


def _cpu_table(report: Report) -> Table:
    table = Table("CPUs while timed", ["device", "framework", "BLAS", "threads", "GB"], labels=3)
    table.legend.append("GB is the peak memory of the process that needed the most.")
    for grid in (grid for grid in report.grids if grid.setting.threads):
        for software, label in grid.rows.items():
            found = [c[software].readings for c in grid.columns.values() if software in c]
            if peak := max(readings.peak_memory or 0 for readings in found):
                blas = next((Entry(r.blas) for r in found if r.blas), NOTHING)
                numbers = [Entry(str(grid.setting.threads)), Entry(_gigabytes(peak))]
                table.rows.append(Row([Entry(grid.name), Entry(label), blas, *numbers]))
    return table


def _known(value: float | None, text: Callable[[float], str]) -> Entry:
    return NOTHING if value is None else Entry(text(value))


def _gigabytes(size: float) -> str:
    return significant(size / 1e9, 2)
