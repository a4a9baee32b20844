"""A report: every number that any format shows, computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dlmarks.errors import DlmarksError
from dlmarks.report import aggregates
from dlmarks.report.aggregates import Geomean, Grid, Speedup
from dlmarks.report.cells import Cell
from dlmarks.report.runs import Source, load_run


@dataclass(frozen=True)
class Report:
    sources: list[Source]
    grids: list[Grid]
    geomeans: list[Geomean]
    speedups: list[Speedup]
    warnings: list[str]

    @property
    def cells(self) -> list[Cell]:
        return [cell for source in self.sources for cell in source.cells]

    def title_of(self, network: str) -> str:
        return next((s.titles[network] for s in self.sources if network in s.titles), network)


def load_report(paths: Sequence[str | Path], baseline: str | None = None) -> Report:
    sources: dict[Path, Source] = {}
    for path in map(Path, paths):
        if not path.is_dir():
            raise DlmarksError(f"there is no run folder {path}")
        sources.setdefault(path.resolve(), load_run(path))
    return make_report(list(sources.values()), baseline)


def make_report(sources: list[Source], baseline: str | None = None) -> Report:
    grids = aggregates.grids_of(cell for source in sources for cell in source.cells)
    if baseline:
        aggregates.require_device(baseline.lower(), grids)
    speedups = [
        speedup
        for grid in grids
        for against in aggregates.baselines_for(grid, grids, (baseline or "cpu").lower())
        for speedup in aggregates.speedups_of(grid, against)
    ]
    warnings = [warning for source in sources for warning in source.warnings]
    warnings += [
        f"the CPU baseline had only {setting.cores} of the node's {setting.node_cores} cores, "
        "so speedups over the whole node are smaller"
        for setting in dict.fromkeys(speedup.baseline for speedup in speedups)
        if setting.cores and setting.node_cores and setting.cores < setting.node_cores
    ]
    geomeans = [mean for grid in grids for mean in aggregates.geomeans_of(grid)]
    return Report(sources, grids, geomeans, speedups, warnings)
