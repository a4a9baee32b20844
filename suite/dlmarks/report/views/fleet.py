"""A fleet's ranking and heat map, an acceptance test's verdicts, and GPUs alone against loaded."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from dlmarks.progress import significant
from dlmarks.report.analysis.fleet import LEAST_FOR_OUTLIERS, OUTLIER_Z, Fleet, unit_name
from dlmarks.report.analysis.model import Report
from dlmarks.report.views.charts import slug
from dlmarks.report.views.common import Part
from dlmarks.report.views.fleet_findings import fleet_title
from dlmarks.report.views.heat_map import HeatMap
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.results.records import LOADED

# Of a larger fleet, a table has the slowest and the fastest, and all that stand out.
_ROWS_AT_EACH_END = 15


def fleet_views(report: Report) -> Iterator[Part]:
    yield _verdict_table(report)
    for fleet in report.fleets:
        yield _ranking(fleet)
        yield _heat_map(fleet, report)
    yield _loaded_table(report)
    if report.is_fleet_check:
        yield from (_medians(fleet, report) for fleet in report.fleets)


def _ranking(fleet: Fleet) -> Table:
    table = Table(
        f"Ranking of the {fleet_title(fleet)}", ["unit", "", "differs in", "speed", "z"], labels=3
    )
    count = len(fleet.standings)
    for position, standing in enumerate(fleet.standings):
        is_middle = _ROWS_AT_EACH_END <= position < count - _ROWS_AT_EACH_END
        if not is_middle or standing.is_outlier or standing.differences:
            texts = [
                unit_name(standing.grid.setting),
                "OUTLIER" if standing.is_outlier else "",
                "; ".join(standing.differences),
                f"{standing.score:.3f}" if standing.score else "-",
                "-" if standing.z is None else f"{standing.z:.1f}",
            ]
            table.rows.append(Row(list(map(Entry, texts))))
    table.legend.append(
        "Slowest first. Speed is the geometric mean over the cases; the median is 1."
    )
    if any(standing.z is not None for standing in fleet.standings):
        table.legend.append(f"An outlier is slow by a robust z of more than {OUTLIER_Z}.")
    else:
        table.legend.append(f"With fewer than {LEAST_FOR_OUTLIERS}, none can be called an outlier.")
    if hidden := count - len(table.rows):
        table.legend.append(
            f"{hidden} unremarkable ones are left out; --format csv --table fleet has all."
        )
    return table


def _heat_map(fleet: Fleet, report: Report) -> HeatMap:
    return HeatMap(
        name=f"fleet-{slug(fleet_title(fleet))}",
        title=f"Speed of the {fleet_title(fleet)}",
        rows=[unit_name(standing.grid.setting) for standing in fleet.standings],
        columns=[
            f"{report.heading(work)} {software.framework}" for work, software in fleet.medians_ms
        ],
        values=[list(map(standing.speeds.get, fleet.medians_ms)) for standing in fleet.standings],
    )


def _medians(fleet: Fleet, report: Report) -> Table:
    workloads, softwares = (
        list(dict.fromkeys(keys)) for keys in zip(*fleet.medians_ms, strict=True)
    )
    table = Table(
        f"Median of the {fleet_title(fleet)}", ["ms per batch", *map(report.heading, workloads)]
    )
    for software in softwares:
        times = (fleet.medians_ms.get((workload, software)) for workload in workloads)
        entries = (Entry(significant(ms)) if ms else NOTHING for ms in times)
        table.rows.append(Row([Entry(software.stack or software.title), *entries]))
    if fleet.setting.quick:
        table.legend.append("Quick run: a check that all works, not a result to publish.")
    return table


def _verdict_table(report: Report) -> Table:
    table = Table("Acceptance test", ["host", "GPU", "", "why", "time / expected"], labels=4)
    for verdict in sorted(report.verdicts, key=lambda v: v.outcome):  # what passed comes last
        others = [f"Also differs: {'; '.join(verdict.differences)}."] * bool(verdict.differences)
        entries = [
            *map(Entry, (verdict.host, verdict.card or "-")),
            Entry(verdict.outcome, marks=table.mark(*others)),
            Entry("; ".join(verdict.reasons)),
        ]
        ratio = Entry(f"{verdict.ratio:.3f}") if verdict.ratio else NOTHING
        table.rows.append(Row([*entries, ratio]))
    return table


def _loaded_table(report: Report) -> Table:
    headers = ["unit", "flags when loaded", "loaded / alone", "MHz alone", "MHz loaded"]
    table = Table("Alone against loaded", headers, labels=2)
    table.legend.append("Speed with all of its node's GPUs at work, over its speed alone.")
    by_setting = {grid.setting: grid for grid in report.grids}
    for grid in (grid for grid in report.grids if grid.setting.is_loaded):
        label = (grid.setting.label or "").removesuffix(LOADED).strip() or None
        alone = by_setting.get(replace(grid.setting, label=label))
        pairs = [
            (first, cell)
            for cell in grid.cells
            if alone and (first := alone.columns.get(cell.workload, {}).get(cell.software))
        ]
        if speeds := [a.ms.value / b.ms.value for a, b in pairs if a.ms and b.ms]:
            flags = ", ".join(dict.fromkeys(flag for cell in grid.cells for flag in cell.flags))
            clocks = ([c.readings.sm_clock_mhz for c in side] for side in zip(*pairs, strict=True))
            texts = [unit_name(grid.setting), flags, f"{statistics.geometric_mean(speeds):.3f}"]
            texts += [str(min(filter(None, found), default="-")) for found in clocks]
            table.rows.append(Row(list(map(Entry, texts))))
    return table
