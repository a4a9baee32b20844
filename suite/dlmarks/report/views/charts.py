"""The study's figures as data: groups of labelled bars."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from dlmarks.estimates import Estimate
from dlmarks.progress import significant
from dlmarks.report.analysis.aggregates import Matchup, Pair, Span
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.findings import ranked_matchups
from dlmarks.report.views.numbers import span_text
from dlmarks.report.views.tables import baseline_name

# More would be unreadable; the tables have everything.
MAX_DEVICES = 12
MAX_BARS = 72
_VERSION_MARK = " *"
_FLAG_MARK = " !"


@dataclass(frozen=True)
class Bar:
    label: str
    # A bar from zero to `end`, or with a `start`, a range.
    end: Estimate
    text: str
    start: Estimate | None = None
    # Bars of one series share a colour.
    series: str = ""
    # What it is computed from.
    cells: tuple[Cell, ...] = ()

    def is_cut_at(self, reach: float) -> bool:
        return any(end and (end.high or 0) > reach for end in (self.start, self.end))


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    axis: str
    groups: list[tuple[str, list[Bar]]]
    notes: list[str]

    @property
    def reach(self) -> float:
        return _reach(self.groups)

    @property
    def description(self) -> str:
        """For readers who cannot see it."""
        groups = (
            f"{name}: " * bool(name) + ", ".join(f"{bar.label} {bar.text}" for bar in bars)
            for name, bars in self.groups
        )
        return f"{self.title}. {'; '.join(groups)}."


def _reach(groups: Sequence[tuple[str, list[Bar]]]) -> float:
    """Where whiskers are cut off, so that one noisy cell cannot flatten all the bars."""
    ends = [end for _, bars in groups for bar in bars for end in (bar.start, bar.end) if end]
    return min(max(end.high or end.value for end in ends), 1.5 * max(end.value for end in ends))


def study_charts(report: Report) -> list[Chart]:
    grids = [grid for grid in report.grids if grid.counted]
    steps = [_step_times(grid, report) for grid in grids[:MAX_DEVICES]]
    if len(grids) > MAX_DEVICES:
        steps[-1].notes.append(f"Step times are drawn for {MAX_DEVICES} of {len(grids)} devices.")
    return [*_speedup_charts(report), *steps]


def _speedup_charts(report: Report) -> list[Chart]:
    ranked = ranked_matchups(report)
    matchups = ranked[:MAX_DEVICES]
    if not matchups:
        return []
    baselines = {matchup.baseline for matchup in matchups}
    against = baseline_name(matchups[0].baseline) if len(baselines) == 1 else "the baseline"

    def name(matchup: Matchup) -> str:
        return matchup.grid.name + (f" over {matchup.baseline.name}" if len(baselines) > 1 else "")

    def chart(file: str, title: str, groups: Iterable[tuple[str, list[Bar]]]) -> Chart:
        made = bar_chart(file, title, f"speedup over {against}; higher is faster", groups)
        if any(pair.is_across_versions for matchup in matchups for pair in matchup.pairs):
            made.notes.append("* Across different software versions, so not hardware alone.")
        if len(ranked) > MAX_DEVICES:
            made.notes.append(f"The first {MAX_DEVICES} of {len(ranked)} devices.")
        return made

    def ranges(span: Callable[[Matchup], Span]) -> list[tuple[str, list[Bar]]]:
        return [("", [_range(name(m), span(m), m.pairs) for m in matchups])]

    def networks(matchup: Matchup) -> list[Bar]:
        return [
            Bar(
                report.heading(s.workload),
                s.speedup,
                f"{significant(s.speedup.value)}x{_mark(s.pairs)}",
                cells=_cells(s.pairs),
            )
            for s in matchup.speedups
        ]

    def frameworks(matchup: Matchup) -> list[Bar]:
        return [
            _range(
                name, span, [p for p in matchup.pairs if p.cell.software.framework == name], name
            )
            for name, span in matchup.by_framework.items()
        ]

    return [
        chart(
            "1-speedup-averaged",
            "Speedup range, frameworks averaged",
            ranges(lambda m: m.averaged),
        ),
        chart(
            "2-speedup-by-network",
            "Speedup by network, frameworks averaged",
            ((name(m), networks(m)) for m in matchups),
        ),
        chart(
            "3-speedup-all-pairs",
            "Speedup range, nothing averaged",
            ranges(lambda m: m.over_all_pairs),
        ),
        chart(
            "4-speedup-by-framework",
            "Speedup range by framework",
            ((name(m), frameworks(m)) for m in matchups),
        ),
    ]


def _step_times(grid: Grid, report: Report) -> Chart:
    groups = (
        (
            report.heading(workload),
            [
                Bar(
                    grid.rows[row],
                    cell.ms,
                    significant(cell.ms.value),
                    series=row.framework,
                    cells=(cell,),
                )
                for row, cell in column.items()
                if cell.ms and cell.counts
            ],
        )
        for workload, column in grid.columns.items()
    )
    chart = bar_chart(
        f"5-step-times-{slug(grid.name)}",
        f"Step times on {grid.name}",
        "ms per batch; lower is faster",
        groups,
    )
    if grid.setting.published:
        chart.notes.append(
            f"Published, from another software generation: {grid.setting.published}."
        )
    return chart


def bar_chart(name: str, title: str, axis: str, groups: Iterable[tuple[str, list[Bar]]]) -> Chart:
    kept, total = [], 0
    for heading, bars in groups:
        if shown := bars[: max(0, MAX_BARS - total)]:
            kept.append((heading, list(map(_with_flag, shown))))
        total += len(bars)
    notes = [f"The first {MAX_BARS} of {total} bars."] if total > MAX_BARS else []
    if any(bar.end.factor for _, bars in kept for bar in bars):
        notes.append("Whiskers are 95% intervals.")
    reach = _reach(kept) if kept else 0
    if any(bar.is_cut_at(reach) for _, bars in kept for bar in bars):
        notes.append("An arrow marks a whisker that goes on past the edge.")
    cells = [cell for _, bars in kept for bar in bars for cell in bar.cells]
    return Chart(name, title, axis, kept, notes + condition_notes(cells, f"{_FLAG_MARK.strip()} "))


def condition_notes(cells: Sequence[Cell], mark: str = "") -> list[str]:
    """A figure is often shown without its report."""
    flags = dict.fromkeys(flag for cell in cells for flag in cell.flags)
    notes = [f"{mark}From times that were flagged as {' or '.join(flags)}."] if flags else []
    is_quick = any(cell.setting.quick for cell in cells)
    return notes + (["Quick run, not a result to publish."] if is_quick else [])


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60]


def _with_flag(bar: Bar) -> Bar:
    return replace(bar, text=bar.text + _FLAG_MARK) if any(c.flags for c in bar.cells) else bar


def _cells(pairs: Sequence[Pair]) -> tuple[Cell, ...]:
    return tuple(cell for pair in pairs for cell in (pair.cell, pair.baseline))


def _range(label: str, span: Span, pairs: Sequence[Pair], series: str = "") -> Bar:
    return Bar(
        label, span.highest, span_text(span) + _mark(pairs), span.lowest, series, _cells(pairs)
    )


def _mark(pairs: Sequence[Pair]) -> str:
    return _VERSION_MARK if any(pair.is_across_versions for pair in pairs) else ""
