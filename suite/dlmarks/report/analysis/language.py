"""A language model's results in its own units: tokens, and shares of the device's peaks."""

from typing import NamedTuple

from dlmarks.catalog.lookup import datasheet_of
from dlmarks.estimates import Estimate
from dlmarks.report.cells.cell import Cell, effective_tflops, samples_per_second


class Share(NamedTuple):
    value: float
    # "data sheet", or "measured" where that has no figure and the run's own ceiling stands in.
    peak: str


def tokens_per_second(ms: Estimate, cell: Cell) -> float | None:
    tokens = cell.extras.tokens
    return samples_per_second(ms, cell.workload) * tokens if tokens else None


def tokens_per_joule(cell: Cell) -> float | None:
    tokens, joules = cell.extras.tokens, cell.readings.energy_j
    return cell.workload.batch * tokens / joules if cell.ms and tokens and joules else None


def utilisation(cell: Cell) -> Share | None:
    """Of what limits the step: the memory's bandwidth in decoding, and otherwise arithmetic."""
    if not (cell.ms and cell.extras.tokens):
        return None
    sheet, extras = datasheet_of(cell.setting.model or ""), cell.extras
    if cell.setting.step == "decode":
        rate = extras.bytes_read and extras.bytes_read / cell.ms.value / 1e6
        return _share(rate, sheet.gb_per_s if sheet else None, extras.ceiling_gb_per_s)
    peak = sheet.peak_tflops(cell.precision) if sheet else None
    tflops = effective_tflops(cell.ms, cell)
    return _share(tflops, peak and peak * cell.setting.ranks, extras.ceiling_tflops)


def _share(rate: float | None, stated: float | None, measured: float | None) -> Share | None:
    peak = stated or measured
    return Share(rate / peak, "data sheet" if stated else "measured") if rate and peak else None
