"""One ceiling for a device and precision: the best that any framework reached undisturbed."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from dlmarks.report.cells.cell import Cell, Source


def share_ceilings(sources: Sequence[Source]) -> None:
    """Gives it to every timed cell, in place of what the cell's own process measured."""
    measured = [cell for source in sources for cell in source.cells if cell.extras.ceiling_tflops]
    if not measured:
        return
    best: dict[Hashable, tuple[float, float]] = {}
    for cell in (cell for cell in measured if not cell.disturbances):
        tflops, gb_per_s = best.get(_device(cell), (0, 0))
        best[_device(cell)] = (
            max(tflops, cell.extras.ceiling_tflops or 0),
            max(gb_per_s, cell.extras.ceiling_gb_per_s or 0),
        )

    def with_ceiling(cell: Cell) -> Cell:
        tflops, gb_per_s = best.get(_device(cell), (0, 0))
        extras = replace(
            cell.extras, ceiling_tflops=tflops or None, ceiling_gb_per_s=gb_per_s or None
        )
        return replace(cell, extras=extras)

    for source in sources:
        source.cells = [with_ceiling(cell) if cell.ms else cell for cell in source.cells]


def _device(cell: Cell) -> Hashable:
    """Some of a CPU's cores are another device than all of them."""
    at = cell.setting
    return (at.machine, at.card, at.threads, at.cores, at.ranks, at.task, cell.precision)
