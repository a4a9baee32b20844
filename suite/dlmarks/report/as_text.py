"""A report for the terminal: one table a device, then whatever went wrong."""

from collections.abc import Callable, Mapping

from tabulate import SEPARATING_LINE, tabulate

from dlmarks.progress import count_of
from dlmarks.report.aggregates import Grid
from dlmarks.report.cells import Cell, Setting, Software, Workload
from dlmarks.report.estimates import Estimate
from dlmarks.report.model import Report
from dlmarks.report.numbers import significant

_NOTHING = "-"


def report_text(report: Report) -> str:
    parts = [_table(grid, report) for grid in report.grids] or ["No case has been measured yet."]
    parts += [_problem(cell) for cell in report.cells if cell.status != "verified"]
    notes = [
        f"Not run: {count_of(len(source.not_run), 'case')} of {source.name}."
        for source in report.sources
        if source.not_run
    ]
    notes += [f"Warning: {warning}" for warning in report.warnings]
    return "\n\n".join([*parts, *(["\n".join(notes)] if notes else [])])


def _table(grid: Grid, report: Report) -> str:
    means = {mean.workload: mean for mean in report.geomeans if mean.setting == grid.setting}
    frameworks = {row.framework for row in grid.rows}
    footnotes: list[str] = []

    def marked(text: str, covered: list[str]) -> str:
        if set(covered) == frameworks:
            return text
        note = f"over {', '.join(covered)} only"
        footnotes.extend([] if note in footnotes else [note])
        return f"[{footnotes.index(note) + 1}] {text}"

    def row(name: str, texts: Mapping[Workload, str]) -> list[str]:
        return [name, *(texts.get(workload, _NOTHING) for workload in grid.columns)]

    def software_rows(show: Callable[[Cell], str]) -> list[list[str]]:
        return [
            row(
                _software_name(software, grid),
                {
                    w: show(column[software])
                    for w, column in grid.columns.items()
                    if software in column
                },
            )
            for software in grid.rows
        ]

    rows: list[list[str] | str] = [*software_rows(_step_text), SEPARATING_LINE]
    rows.append(
        row("geometric mean", {w: marked(_text(m.ms), m.frameworks) for w, m in means.items()})
    )
    forward = {
        w: marked(_text(m.forward_ms), m.frameworks) for w, m in means.items() if m.forward_ms
    }
    rows.append(row("  forward alone", forward))
    speedups = [speedup for speedup in report.speedups if speedup.setting == grid.setting]
    for baseline in dict.fromkeys(speedup.baseline for speedup in speedups):
        texts = {
            speedup.workload: marked(_text(speedup.speedup, "x"), speedup.frameworks)
            for speedup in speedups
            if speedup.baseline == baseline
        }
        cores = f" ({count_of(baseline.cores, 'core')})" if baseline.cores else ""
        rows.append(row(f"speedup over {baseline.device}{cores}", texts))
    headers = ["ms per batch", *(f"{report.title_of(w.network)} ({w.batch})" for w in grid.columns)]
    table = tabulate(
        rows,
        headers,
        disable_numparse=True,
        preserve_whitespace=True,
        colalign=["left"] + ["right"] * len(grid.columns),
    )
    notes = [f"[{number}] {note}" for number, note in enumerate(footnotes, start=1)]
    return "\n".join([_heading(grid.setting, report), "", table, "", *_legend(grid), *notes])


def _heading(setting: Setting, report: Report) -> str:
    facts = [
        setting.model,
        count_of(setting.threads, "thread") if setting.threads else None,
        f"driver {setting.driver}" if setting.driver else None,
        f"host {setting.host}",
        setting.runtime,
        setting.source if len(report.sources) > 1 else None,
    ]
    return f"{setting.device}: {', '.join(filter(None, facts))}"


def _legend(grid: Grid) -> list[str]:
    setting, cells = grid.setting, grid.cells
    verified = sum(cell.status == "verified" for cell in cells)
    lines = [
        f"{setting.step.replace('-', ' + ').capitalize()} in {setting.precision}, batch size in "
        f"brackets. {verified} of {count_of(len(cells), 'cell')} verified against float64."
    ]
    counts = sorted({cell.processes for cell in cells if cell.processes})
    if counts and counts[-1] > 1:
        spread = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        lines.append(f"± is the 95% interval over {spread} fresh processes.")
    elif counts:
        lines.append("One process a cell, so no intervals.")
    if setting.quick:
        lines.append("Quick run: a check that all works, not a result to publish.")
    return lines


def _software_name(software: Software, grid: Grid) -> str:
    name = f"{software.framework} {software.version}"
    is_shared = sum(f"{row.framework} {row.version}" == name for row in grid.rows) > 1
    return software.stack or name if is_shared else name


def _step_text(cell: Cell) -> str:
    if not cell.ms:
        return cell.status
    return _text(cell.ms) if cell.counts else f"{cell.status} {_text(cell.ms)}"


def _text(estimate: Estimate, unit: str = "") -> str:
    factor = estimate.factor
    margin = f" ±{significant(100 * (factor - 1), 2)}%" if factor else ""
    return f"{significant(estimate.value)}{unit}{margin}"


def _problem(cell: Cell) -> str:
    where = f"{cell.software.stack}, {cell.workload.network}, batch {cell.workload.batch}"
    return (
        f"{cell.status}: {where} on {cell.setting.device}\n"
        f"  seen:  {cell.reason}\n  log:   {cell.log}\n  rerun: {cell.rerun}"
    )
