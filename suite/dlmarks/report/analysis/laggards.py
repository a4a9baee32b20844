"""Cells that are far slower than the best framework on the same work, and why, where we know."""

from collections.abc import Iterator
from dataclasses import dataclass

from dlmarks.catalog.versions import versions_in
from dlmarks.dimensions import CPU, TRAINING_STEPS
from dlmarks.report.analysis.differences import disturbances_of
from dlmarks.report.cells.cell import Cell

LAG_LIMIT = 3
_YNNPACK_CONVOLUTIONS = (None, "YNNPACK fusions", "YNNPACK layer by layer")


@dataclass(frozen=True)
class Lag:
    # Its time over that of the best other framework.
    factor: float
    cause: str | None


def lags_among(cells: list[Cell]) -> Iterator[tuple[Cell, Lag]]:
    """The cells are of one device, setting and workload."""
    timed = [(cell.ms.value, cell) for cell in cells if cell.ms and cell.counts]
    leaders: dict[str, float] = {}
    for ms, cell in sorted(timed, key=lambda entry: entry[0]):
        leaders.setdefault(cell.software.framework, ms)
    for ms, cell in timed:
        best = next((t for name, t in leaders.items() if name != cell.software.framework), ms)
        if ms > LAG_LIMIT * best:
            yield cell, Lag(ms / best, _cause(cell))


def _cause(cell: Cell) -> str | None:
    if cell.disturbances:
        return f"it was flagged as {disturbances_of([cell])}"
    setting = cell.setting
    if not (cell.run and setting.device == CPU):
        return None
    is_plain_training = setting.mode == "standard" and setting.step in TRAINING_STEPS
    if _is(cell, "tensorflow", (2,)) and cell.workload.network == "overfeat" and is_plain_training:
        return (
            "on CPUs with AVX-512, oneDNN picks its unoptimised reference kernel for the first "
            "convolution's weight gradient"
        )
    used_ynnpack = cell.extras.convolutions and cell.extras.kernels in _YNNPACK_CONVOLUTIONS
    # The oldest JAX in which this was seen.
    if _is(cell, "jax", (0, 12)) and used_ynnpack:
        return "XLA ran its convolutions through YNNPACK, which a new run avoids by default"
    return None


def _is(cell: Cell, framework: str, oldest: tuple[int, ...]) -> bool:
    versions = versions_in(cell.software.version or "")
    return cell.software.framework == framework and any(v.release >= oldest for v in versions)
