"""Many results at a glance: a row for each device and setting, the highest score first."""

from collections import Counter
from pathlib import Path

from dlmarks.dimensions import phrases_of
from dlmarks.progress import count_of, first_of, significant
from dlmarks.report.analysis import scores
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.value import samples_per_joule
from dlmarks.report.cells.cell import Cell, Source, Workload, samples_per_second
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.standing import measured_units
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks

_MOST_NETWORKS = 6


def results_answer(report: Report) -> list[str]:
    """For a folder of shared files."""
    grids = [grid for unit in measured_units(report) for grid in unit]
    models = count_of(len({grid.setting.model for grid in grids}), "device model")
    files = count_of(sum(bool(source.cells) for source in report.sources), "shared file")
    lines = [f"{files}, with results of {models}."]
    scored = [(s.value.value, s.grid) for s in report.scores if s.value and s.grid in grids]
    if scored:
        value, grid = max(scored, key=lambda entry: entry[0])
        lines.append(f"The highest score is {significant(value)} ({grid.setting.model}).")
    return lines


def results_table(report: Report, *, brief: bool = False) -> Table:
    """It has no rows unless there are several devices, or a folder of shared files."""
    units = measured_units(report)
    is_wanted = (units[1:] and not report.focus.is_fleet_check) or report.focus is not report
    grids = [grid for unit in units for grid in unit] if is_wanted else []
    fastest = {(best.grid, best.cell.workload): best.cell for best in report.best}
    workloads = [] if brief else _commonest(grids)
    headers = ["device", "result", "score", "normal?", "samples/J"]
    headers += [*map(report.heading, workloads), *([] if brief else ["driver", "date"])]
    table = Table("Results", headers, labels=2, legend=_legend(report, bool(workloads)))
    found = {score.grid: score for score in report.scores}
    outcomes = {judged.grid: judged.outcome for judged in report.normality}
    sources = {source.name: source for source in report.sources}
    for grid in sorted(grids, key=lambda g: -v.value if (v := found[g].value) else 0):
        score, source = found[grid], sources.get(grid.sources[0])
        rate, is_listed = samples_per_joule(score.cells), bool(source and source.is_listed)
        entries = [
            Entry(grid.setting.model or grid.setting.device, _conditions(grid)),
            Entry(", ".join(name if is_listed else Path(name).name for name in grid.sources)),
            Entry(
                with_margin(score.value),
                (),
                flag_marks(table, score.cells),
                order=score.value.value,
            )
            if score.value
            else Entry("-", marks=table.mark(f"No score: it needs {score.lacks}.")),
            Entry({"normal": "yes", "slow": "slow"}.get(outcomes.get(grid, ""), "-")),
            Entry(significant(rate), order=rate) if rate else NOTHING,
            *(_rate(fastest.get((grid, workload)), table) for workload in workloads),
        ]
        if not brief:
            entries += [Entry(grid.setting.driver or "-"), Entry(_day(source) or "-")]
        table.rows.append(Row(entries))
    return table.without_empty_columns() if grids else table


def _commonest(grids: list[Grid]) -> list[Workload]:
    full = [grid for grid in grids if not grid.setting.quick] or grids
    counts = Counter(workload for grid in full for workload in grid.counted)
    return [workload for workload, _ in counts.most_common(_MOST_NETWORKS)]


def _legend(report: Report, has_rates: bool) -> list[str]:
    lines = [
        f"The score (version {scores.VERSION}) is PyTorch's speed on four networks, where "
        f"{scores.REFERENCE} has {scores.REFERENCE_SCORE}."
    ]
    if has_rates:
        lines.append(
            "Under each network are samples a second, in the fastest framework that was run."
        )
    if any(source.shared_on for source in report.sources):
        lines.append("Shared files are not signed, so nothing proves that they were not edited.")
    timed = {name for grid in report.grids for name in grid.sources}
    if rest := [s.name for s in report.sources if s.is_listed and s.cells and s.name not in timed]:
        lines.append(f"Not shown, since they hold no step times: {first_of(rest)}.")
    return lines


def _conditions(grid: Grid) -> tuple[str, ...]:
    at = grid.setting
    facts = [at.label, count_of(at.threads, "thread") if at.threads else None]
    text = ", ".join(filter(None, [*facts, *phrases_of(at, "threads"), "quick" * at.quick]))
    return (text,) if text else ()


def _rate(cell: Cell | None, table: Table) -> Entry:
    if not (cell and cell.ms):
        return NOTHING
    rate = samples_per_second(cell.ms, cell.workload)
    return Entry(
        significant(rate), (cell.software.framework,), flag_marks(table, [cell]), order=rate
    )


def _day(source: Source | None) -> str | None:
    if source and source.manifest:
        return source.manifest.created[:10]
    return source.shared_on if source else None
