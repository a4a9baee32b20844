"""A report: every number that any format shows, computed once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dlmarks.progress import count_of
from dlmarks.report.analysis import aggregates
from dlmarks.report.analysis.acceptance import Expectation, Verdict, judge_sources
from dlmarks.report.analysis.aggregates import Best, Geomean, Matchup, Speedup
from dlmarks.report.analysis.baselines import choose_baselines
from dlmarks.report.analysis.ceilings import share_ceilings
from dlmarks.report.analysis.fleet import Fleet, fleets_of
from dlmarks.report.analysis.grids import Grid, grids_of
from dlmarks.report.analysis.namesakes import with_one_name_each
from dlmarks.report.analysis.normality import Normality, judge_normality
from dlmarks.report.analysis.prices import parse_prices
from dlmarks.report.analysis.real_data import real_data_warnings
from dlmarks.report.analysis.scores import Score, score_of
from dlmarks.report.analysis.value import Value, values_of
from dlmarks.report.cells.cell import Cell, Source, Workload
from dlmarks.report.cells.conditions import FLAGS
from dlmarks.report.sources.hints import NO_HINTS, Hints
from dlmarks.report.sources.loading import load_sources
from dlmarks.report.sources.shared import LEFT_OUT


@dataclass(frozen=True)
class Report:
    sources: list[Source]
    grids: list[Grid]
    geomeans: list[Geomean]
    best: list[Best]
    matchups: list[Matchup]
    warnings: list[str]
    notes: list[str]
    titles: dict[str, str]
    # Of searches, copies and scripts, which enter no average or speedup.
    other_grids: list[Grid] = field(default_factory=list)
    # Of an acceptance test, if one was asked for.
    verdicts: list[Verdict] = field(default_factory=list)
    # These three cover the files of a folder too, even in `focus`.
    scores: list[Score] = field(default_factory=list)
    normality: list[Normality] = field(default_factory=list)
    values: list[list[Value]] = field(default_factory=list)

    @cached_property
    def focus(self) -> "Report":
        """Without a folder's shared files, which get a line each and no tables of their own."""
        if not any(source.is_listed for source in self.sources):
            return self
        own = set(_unlisted([*self.grids, *self.other_grids], self.sources))
        sources = [source for source in self.sources if not source.is_listed]
        matchups = [matchup for matchup in self.matchups if matchup.grid in own]
        left_out = [text for text in self.warnings if text.startswith(LEFT_OUT)]
        return replace(
            self,
            sources=sources,
            grids=[grid for grid in self.grids if grid in own],
            other_grids=[grid for grid in self.other_grids if grid in own],
            geomeans=[mean for mean in self.geomeans if mean.grid in own],
            best=[best for best in self.best if best.grid in own],
            matchups=matchups,
            warnings=[*_warnings(sources, matchups), *left_out],
        )

    @cached_property
    def fleets(self) -> list[Fleet]:
        return fleets_of(self.timing_grids)

    @property
    def timing_grids(self) -> list[Grid]:
        return [grid for grid in (*self.grids, *self.other_grids) if grid.setting.traits.is_timing]

    @property
    def is_fleet_check(self) -> bool:
        """Then a table for each node would only bury the ranking."""
        return bool(self.fleets) and all(source.fleet for source in self.sources)

    @property
    def is_accepted(self) -> bool:
        return all(verdict.outcome == "PASS" for verdict in self.verdicts)

    @property
    def cells(self) -> list[Cell]:
        return [cell for source in self.sources for cell in source.cells]

    @property
    def speedups(self) -> list[Speedup]:
        return [speedup for matchup in self.matchups for speedup in matchup.speedups]

    def heading(self, workload: Workload) -> str:
        title = self.titles[workload.network]
        return title if workload in self._without_batch else f"{title} ({workload.batch})"

    def grids_for(self, task: str) -> list[Grid]:
        return [grid for grid in self.other_grids if grid.setting.task == task]

    @cached_property
    def _without_batch(self) -> set[Workload]:
        grids = (grid for grid in self.other_grids if not grid.setting.traits.has_batch)
        return {workload for grid in grids for workload in grid.columns}


def load_report(
    sources: Sequence[str | Path] | str | Path,
    baseline: str | None = None,
    expectation: Expectation | None = None,
    hints: Hints = NO_HINTS,
    prices: Sequence[str] = (),
) -> Report:
    """Each source is a run folder, a shared file or a folder of them, a table or `published:NAME`.

    Each price is as --price takes it.
    """
    parsed_prices = parse_prices(prices)
    loaded = load_sources([sources] if isinstance(sources, str | Path) else sources, hints)
    if expectation:
        reference, *loaded = with_one_name_each([expectation.reference, *loaded])
        expectation = replace(expectation, reference=reference)
    else:
        loaded = with_one_name_each(loaded)
    share_ceilings(loaded)
    all_grids = grids_of(loaded)
    grids = [grid for grid in all_grids if grid.setting.traits.is_averaged]
    notes = [note for source in loaded for note in source.notes]
    matchups = []
    # A stranger's CPU in a folder is nobody's baseline, unless it is asked for.
    compared = grids if baseline else _unlisted(grids, loaded)
    for grid, baselines in choose_baselines(compared, baseline, notes).items():
        for against in baselines:
            if matchup := aggregates.match_up(grid, against):
                matchups.append(matchup)
            else:
                notes.append(
                    f"No speedup of {grid.name} over {against.name}: {_gap(grid, against)}."
                )
    return Report(
        sources=loaded,
        grids=grids,
        geomeans=[mean for grid in grids for mean in aggregates.geomeans_of(grid)],
        best=[best for grid in grids for best in aggregates.best_of(grid)],
        matchups=matchups,
        warnings=_warnings(loaded, matchups),
        notes=notes,
        titles={name: title for source in loaded[::-1] for name, title in source.titles.items()},
        other_grids=[grid for grid in all_grids if not grid.setting.traits.is_averaged],
        verdicts=judge_sources(loaded, expectation) if expectation else [],
        scores=list(map(score_of, grids)),
        normality=judge_normality(grids),
        values=values_of(grids if prices else _unlisted(grids, loaded), parsed_prices, notes),
    )


def _unlisted(grids: Sequence[Grid], sources: Sequence[Source]) -> list[Grid]:
    listed = {source.name for source in sources if source.is_listed}
    return [grid for grid in grids if not listed.issuperset(grid.sources)]


def _gap(grid: Grid, baseline: Grid) -> str:
    ours, theirs = ({row.framework for row in side.rows} for side in (grid, baseline))
    if ours & theirs:
        return "no shared framework has timed the same network at the same batch size on both"
    return "they share no framework"


def source_warnings(source: Source) -> list[str]:
    warnings = list(source.warnings)
    if source.not_run:
        warnings.append(f"Not run: {count_of(len(source.not_run), 'case')} of {source.name}.")
    if steal := [cell.cpu_steal or 0 for cell in source.cells if cell.is_robbed]:
        warnings.append(
            f"A hypervisor withheld up to {max(steal):.0%} of the CPU time in "
            f"{count_of(len(steal), 'cell')}, so those times are too long."
        )
    return [*warnings, *_flag_warnings(source.cells), *real_data_warnings(source.cells)]


def _flag_warnings(cells: Sequence[Cell]) -> Iterator[str]:
    flagged: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        for flag in cell.flags:
            flagged[flag, "@".join(filter(None, [cell.setting.device, cell.setting.host]))].append(
                cell
            )
    for (flag, where), group in flagged.items():
        first = group[0]
        seen = f" In {first.software.title}, {first.workload.network}: {first.flag_reason}."
        yield (
            f"{flag.capitalize()}: {count_of(len(group), 'cell')} on {where}."
            f"{seen if first.flag_reason else ''} {FLAGS[flag][1]}"
        )


def _warnings(sources: Sequence[Source], matchups: Sequence[Matchup]) -> list[str]:
    warnings = [warning for source in sources for warning in source_warnings(source)]
    for baseline in dict.fromkeys(matchup.baseline for matchup in matchups):
        cores, node_cores = baseline.setting.cores, baseline.setting.node_cores
        if cores and node_cores and cores < node_cores:
            warnings.append(
                f"The baseline {baseline.name} had only {cores} of its node's {node_cores} cores, "
                "so speedups over the whole node are smaller."
            )
    return warnings
