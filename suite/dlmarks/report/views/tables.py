"""The study's tables: one for each device, then the ranges of speedups, then the best times."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from dlmarks.dimensions import SERVING_STEPS
from dlmarks.estimates import Estimate
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.aggregates import Geomean, Matchup, Pair, Span
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.laggards import LAG_LIMIT
from dlmarks.report.analysis.language import tokens_per_second
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.value import samples_per_joule
from dlmarks.report.cells.cell import (
    Cell,
    Setting,
    Software,
    Workload,
    effective_tflops,
    samples_per_second,
)
from dlmarks.report.cells.conditions import FLAGS
from dlmarks.report.views.numbers import span_text, with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table


def study_tables(report: Report) -> list[Table]:
    tables = [*device_tables(report), _speedup_table(report), _best_table(report)]
    return [table for table in tables if table.rows]


def device_tables(report: Report, *, brief: bool = False) -> list[Table]:
    """In brief, with no column for each framework's speedups."""
    means, matchups = defaultdict(list), defaultdict(list)
    for mean in report.geomeans:
        means[mean.grid].append(mean)
    for matchup in report.matchups:
        matchups[matchup.grid].append(matchup)
    return [_DeviceTable(g, report, matchups[g], brief).build(means[g]) for g in report.grids]


def describe_grid(grid: Grid) -> str:
    setting = grid.setting
    facts = [
        setting.model,
        count_of(setting.threads, "thread") if setting.threads else None,
        count_of(setting.ranks, "rank") if setting.ranks > 1 else None,
        count_of(setting.nodes, "node") if setting.nodes > 1 else None,
        f"driver {setting.driver}" if setting.driver else None,
        f"host {setting.host}" if setting.host else None,
        setting.label,
        setting.runtime,
    ]
    return ", ".join(filter(None, facts))


def baseline_name(baseline: Grid) -> str:
    cores = baseline.setting.cores
    return f"{baseline.name} ({count_of(cores, 'core')})" if cores else baseline.name


def version_notes(pairs: Iterable[Pair]) -> list[str]:
    def version(cell: Cell) -> str:
        era = cell.setting.published
        return cell.software.version or (f"as published ({era})" if era else "of unknown version")

    notes = (
        f"Not hardware alone: {pair.cell.software.framework} {version(pair.cell)} against "
        f"{pair.baseline.software.framework} {version(pair.baseline)}."
        for pair in pairs
        if pair.is_across_versions
    )
    return list(dict.fromkeys(notes))


def flag_marks(table: Table, cells: Iterable[Cell]) -> tuple[int, ...]:
    flags = [flag for cell in cells for flag in cell.flags]
    return table.mark(*(f"{f.capitalize()}: {FLAGS[f][0]}." for f in flags)) if flags else ()


class _DeviceTable:
    def __init__(
        self, grid: Grid, report: Report, matchups: Sequence[Matchup], brief: bool
    ) -> None:
        self._grid = grid
        self._matchups = matchups
        self._in_columns = [] if brief else matchups
        self._frameworks = {row.framework for row in grid.rows}
        headers = ["ms per batch", *map(report.heading, grid.columns)]
        headers += [f"over {matchup.baseline.name}" for matchup in self._in_columns]
        title = ": ".join(filter(None, [grid.name, describe_grid(grid)]))
        length = f", at {grid.setting.sequence} tokens" if grid.setting.sequence else ""
        legend = legend_of(grid.setting, list(grid.cells), f"{length}; batch size in brackets")
        self._table = Table(
            title, headers, legend=legend, minor=("forward alone", "best against best")
        )

    def build(self, means: Sequence[Geomean]) -> Table:
        self._add_software_rows()
        spans = [self._span(m.averaged, m.pairs) for m in self._in_columns]
        times = {
            m.workload: Entry(
                with_margin(m.ms),
                _rates(m.ms, m.cells),
                self._coverage(m.frameworks) + flag_marks(self._table, m.cells),
            )
            for m in means
        }
        self._add("geometric mean", times, spans, is_summary=True)
        forward = {
            m.workload: Entry(with_margin(m.forward_ms), marks=self._coverage(m.frameworks))
            for m in means
            if m.forward_ms
        }
        if forward:
            self._add("forward alone", forward, is_summary=True)
        for matchup in self._matchups:
            speedups = {
                s.workload: Entry(
                    with_margin(s.speedup, "x"),
                    marks=self._coverage(s.frameworks) + pair_marks(self._table, s.pairs),
                )
                for s in matchup.speedups
            }
            self._add(f"speedup over {baseline_name(matchup.baseline)}", speedups, is_summary=True)
            if matchup.has_choice:
                self._add_best_against_best(matchup)
        return self._table

    def _add_best_against_best(self, matchup: Matchup) -> None:
        note = (
            "A speedup sets each framework against itself. "
            "Best against best takes the fastest framework on each device."
        )
        entries = {
            pair.cell.workload: Entry(
                with_margin(pair.speedup, "x"),
                marks=flag_marks(self._table, [pair.cell, pair.baseline]),
            )
            for pair in matchup.best_pairs
        }
        self._add("best against best", entries, is_summary=True)
        if note not in self._table.legend:
            self._table.legend.append(note)

    def _add_software_rows(self) -> None:
        grid = self._grid
        fastest = {
            workload: min((c.ms.value for c in column.values() if c.ms and c.counts), default=None)
            for workload, column in grid.columns.items()
            if len(column) > 1
        }
        pairs: list[dict[Software, list[Pair]]] = [defaultdict(list) for _ in self._in_columns]
        for found, matchup in zip(pairs, self._in_columns, strict=True):
            for pair in matchup.pairs:
                found[pair.cell.software].append(pair)
        for software, label in grid.rows.items():
            entries = {
                workload: _cell_entry(column[software], grid, fastest.get(workload), self._table)
                for workload, column in grid.columns.items()
                if software in column
            }
            spans = [
                self._span(Span.of(p.speedup for p in own), own)
                if (own := found[software])
                else NOTHING
                for found in pairs
            ]
            self._add(label, entries, spans)

    def _add(
        self,
        label: str,
        entries: Mapping[Workload, Entry],
        spans: Sequence[Entry] = (),
        *,
        is_summary: bool = False,
    ) -> None:
        middle = (entries.get(workload, NOTHING) for workload in self._grid.columns)
        last = spans or [Entry("")] * len(self._in_columns)
        self._table.rows.append(Row([Entry(label), *middle, *last], is_summary))

    def _span(self, span: Span, pairs: Sequence[Pair]) -> Entry:
        return Entry(span_text(span), marks=pair_marks(self._table, pairs))

    def _coverage(self, frameworks: Sequence[str]) -> tuple[int, ...]:
        if set(frameworks) == self._frameworks:
            return ()
        return self._table.mark(f"Over {', '.join(frameworks)} only.")


def pair_marks(table: Table, pairs: Sequence[Pair]) -> tuple[int, ...]:
    cells = (cell for pair in pairs for cell in (pair.cell, pair.baseline))
    return table.mark(*version_notes(pairs)) + flag_marks(table, cells)


def _cell_entry(cell: Cell, grid: Grid, fastest: float | None, table: Table) -> Entry:
    if not cell.ms:
        return Entry(cell.status)
    marks = flag_marks(table, [cell])
    if work := cell.extras.extra_work:
        marks += table.mark(f"Extra work for the same result: {work}.")
    if not cell.counts:
        return Entry(f"{cell.status} {with_margin(cell.ms)}", marks=marks)
    if settings := cell.extras.tuned_settings:
        marks += table.mark(f"{settings}.")
    if lag := grid.lag_of(cell):
        cause = f" Likely cause: {lag.cause}." if lag.cause else ""
        marks += table.mark(f"More than {LAG_LIMIT} times as slow as the best framework.{cause}")
    return Entry(with_margin(cell.ms), _rates(cell.ms, [cell]), marks, cell.ms.value == fastest)


def _rates(ms: Estimate, cells: Sequence[Cell]) -> tuple[str, ...]:
    cell = cells[0]
    others = {"TFLOP/s": effective_tflops(ms, cell), "samples/J": samples_per_joule(cells)}
    samples = f"{significant(samples_per_second(ms, cell.workload))} samples/s"
    if tokens := tokens_per_second(ms, cell):
        samples = f"{significant(tokens)} {'tokens' if cell.setting.sequence else 'words'}/s"
    return (samples, *(f"{significant(rate)} {unit}" for unit, rate in others.items() if rate))


def legend_of(setting: Setting, cells: Sequence[Cell], remark: str) -> list[str]:
    step = setting.step.replace("-", " + ").capitalize()
    fed = ", with the input copied from the host" if setting.feed == "host" else ""
    how = f"in {setting.precision}" + (f", {setting.mode}" if setting.mode != "standard" else "")
    how += ", sharded" if setting.sharding != "none" else ""
    if setting.mode == "tuned":
        how = "with each cell's fastest verified settings"
    lines = [f"{step} {how}{fed}{remark}."]
    if setting.published:
        lines.append(f"Published, from another software generation: {setting.published}.")
    if not any(cell.run or cell.status == "verified" for cell in cells):
        lines.append("Imported, so not verified by dlmarks.")
    else:
        verified = sum(cell.status == "verified" for cell in cells)
        lines.append(f"{verified} of {count_of(len(cells), 'cell')} verified against float64.")
    if any(cell.extras.reference == "own" for cell in cells):
        lines.append("A model's reference is its own code, run in float64 on the CPU.")
    counts = sorted({cell.processes for cell in cells if cell.processes})
    if any(cell.ms and cell.ms.variance is not None for cell in cells):
        spread = " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
        lines.append(f"± is the 95% interval{f' over {spread} fresh processes' if counts else ''}.")
    elif counts == [1]:
        lines.append("One process a cell, so no intervals.")
    if setting.quick:
        lines.append("Quick run: a check that all works, not a result to publish.")
    return lines


def _speedup_table(report: Report) -> Table:
    headers = ["device", "over", "averaged over frameworks", "all pairs", "pairs"]
    has_choice = any(matchup.has_choice for matchup in report.matchups)
    headers += ["best against best"] * has_choice
    table = Table("Range of speedups", headers, labels=2)
    table.legend.append(
        "Lowest and highest over the networks, and over all framework and network pairs."
    )
    for matchup in report.matchups:
        entries = [
            Entry(matchup.grid.name, marks=pair_marks(table, matchup.pairs)),
            Entry(baseline_name(matchup.baseline)),
            Entry(span_text(matchup.averaged, margins=True)),
            Entry(span_text(matchup.over_all_pairs, margins=True)),
            Entry(str(len(matchup.pairs))),
        ]
        entries += [Entry(span_text(matchup.best_against_best))] * has_choice
        table.rows.append(Row(entries))
    return table


def _best_table(report: Report) -> Table:
    headers = ["device", "network", "fastest", "ms per batch", "samples/s", "TFLOP/s"]
    table = Table("Best times", headers, labels=3)
    table.legend.append(
        "TFLOP/s is effective: six operations for each forward multiply-accumulate."
    )
    if any(grid.setting.step in ("forward", *SERVING_STEPS) for grid in report.grids):
        table.legend.append("In inference it is two.")
    for best in report.best:
        cell, rival = best.cell, best.tied_with
        assert cell.ms
        tie = [f"Not clearly ahead of {best.grid.rows[rival.software]}."] if rival else []
        tflops = effective_tflops(cell.ms, cell)
        entries = [
            Entry(best.grid.name),
            Entry(report.heading(cell.workload)),
            Entry(best.grid.rows[cell.software], marks=table.mark(*tie)),
            Entry(with_margin(cell.ms), marks=flag_marks(table, [cell])),
            Entry(significant(samples_per_second(cell.ms, cell.workload))),
            Entry(significant(tflops)) if tflops else NOTHING,
        ]
        table.rows.append(Row(entries))
    return table
