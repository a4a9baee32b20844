"""Whole trainings: their rates and times, curves through them, and how a rate holds up."""

from collections.abc import Iterator

from dlmarks.estimates import Estimate
from dlmarks.progress import format_duration, significant
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell, training_seconds
from dlmarks.report.cells.extras import BURST_S
from dlmarks.report.views.charts import Bar, bar_chart, slug
from dlmarks.report.views.common import Part, curves, line_label, per_second, timed_cells
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks


def training_views(report: Report) -> Iterator[Part]:
    yield from _whole_training(report)
    yield from _curves_through_networks(report)
    yield from sustained_views(report)


def _rate(cell: Cell, ms: Estimate) -> Estimate:
    return per_second(cell.workload.batch * (cell.extras.tokens or 1), ms)


def _unit(cell: Cell) -> str:
    return "words/s" if cell.extras.tokens else "examples/s"


def duration_text(seconds: float) -> str:
    return f"{significant(seconds)} s" if seconds < 600 else format_duration(seconds)


def _whole_training(report: Report) -> Iterator[Part]:
    headers = ["device", "network", "framework", "rate", "steps", "whole training", "busy", "GB"]
    table = Table("Whole training", headers, labels=3, minor=("steps", "busy", "GB"))
    table.legend.append(
        "Busy is the GPU's utilisation, and GB the peak of its or the CPU's memory."
    )
    bars: dict[str, list[Bar]] = {}
    for grid, cell, ms in timed_cells(report.grids):
        if not (seconds := training_seconds(cell)):
            continue
        found, heading = cell.readings, report.heading(cell.workload)
        memory = found.peak_memory if cell.setting.threads else found.device_memory
        is_projected = not cell.extras.measured_training_s
        projected = ["Projected: the step's time, times the steps."] if is_projected else []
        entries = [
            *map(Entry, (grid.name, heading, grid.rows[cell.software])),
            Entry(with_margin(_rate(cell, ms), f" {_unit(cell)}"), marks=flag_marks(table, [cell])),
            Entry(f"{cell.extras.training_steps:,}"),
            Entry(duration_text(seconds), marks=table.mark(*projected)),
            NOTHING if found.utilisation is None else Entry(f"{found.utilisation:.0%}"),
            Entry(significant(memory / 1e9, 2)) if memory else NOTHING,
        ]
        table.rows.append(Row(entries))
        if not cell.extras.curve_axis:
            label, rate = line_label(grid, cell, report.grids), _rate(cell, ms)
            bar = Bar(
                label, rate, significant(rate.value), series=cell.software.framework, cells=(cell,)
            )
            bars.setdefault(f"{heading}, {_unit(cell)}", []).append(bar)
    yield table
    if bars:
        yield bar_chart(
            "training-rates", "Training rates", "a second; higher is faster", bars.items()
        )


def _curves_through_networks(report: Report) -> Iterator[Part]:
    placed = [entry for entry in timed_cells(report.grids) if entry[1].extras.curve_axis]
    for axis in dict.fromkeys(cell.extras.curve_axis or "" for _, cell, _ in placed):
        own = [entry for entry in placed if entry[1].extras.curve_axis == axis]
        grids = list(dict.fromkeys(grid for grid, _, _ in own))
        steps = {cell.extras.training_steps for _, cell, _ in own}
        count = steps.pop() if len(steps) == 1 else None
        points = (
            (
                cell,
                f"batch {cell.workload.batch}",
                line_label(grid, cell, grids),
                (cell.extras.curve_position or 0, ms.scaled(count / 1e3) if count else ms),
            )
            for grid, cell, ms in own
        )
        is_projected = not all(cell.extras.measured_training_s for _, cell, _ in own)
        y_axis = (
            f"{'projected ' * is_projected}seconds for {count:,} steps" if count else "ms a step"
        )
        yield from curves(
            points, f"by-{slug(axis)}", f"Time by {axis}", axis, y_axis, log_y=len(grids) > 1
        )


def sustained_views(report: Report) -> Iterator[Part]:
    headers = ["device", "network", "framework", "timed for", "burst", "steady", "steady/burst"]
    table = Table("Burst and steady rates", headers, labels=3)
    table.legend.append(
        f"Burst is the first {BURST_S} s, or fifth if that is less; steady the last third."
    )
    points = []
    for grid, cell, _ in timed_cells(report.grids):
        extras, heading = cell.extras, report.heading(cell.workload)
        if not (extras.sustained_s and extras.burst_ms and extras.steady_ms):
            continue
        rates = (_rate(cell, Estimate(ms)).value for ms in (extras.burst_ms, extras.steady_ms))
        texts = [grid.name, heading, grid.rows[cell.software], format_duration(extras.sustained_s)]
        texts += [f"{significant(rate)} {_unit(cell)}" for rate in rates]
        share = Entry(f"{extras.burst_ms / extras.steady_ms:.0%}", marks=flag_marks(table, [cell]))
        table.rows.append(Row([*map(Entry, texts), share]))
        place = (cell, f"{heading}, {_unit(cell)}", line_label(grid, cell, report.grids))
        points += [(*place, (at, _rate(cell, Estimate(ms)))) for at, ms in cell.timeline]
    yield table
    yield from curves(points, "sustained", "Throughput over time", "seconds", "rate")
