"""Data-parallel steps: strong and weak scaling over ranks, and the share spent communicating."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from dlmarks.estimates import Estimate, ratio
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell, Software
from dlmarks.report.views.charts import slug
from dlmarks.report.views.common import Part, alike_but_for, curves, exactly, timed_cells
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks

_LEGEND = (
    "Speedup is in samples a second, over the fewest ranks: at the same batch (strong), or at the "
    "same batch for each rank (weak). Efficiency is its share of the ideal. Communication is what "
    "the step saves without its all-reduce."
)


@dataclass(frozen=True)
class RankScaling:
    """A cell on several ranks, against the fewest ranks that were timed on comparable work."""

    grid: Grid
    cell: Cell
    # "strong" or "weak". It and the base are None if there is nothing to compare with.
    kind: str | None = None
    base: Cell | None = None

    @property
    def speedup(self) -> Estimate | None:
        if not (self.base and self.base.ms and self.cell.ms):
            return None
        more_samples = self.cell.workload.batch / self.base.workload.batch
        return ratio(self.base.ms, self.cell.ms).scaled(more_samples)

    @property
    def efficiency(self) -> Estimate | None:
        if not (self.base and (speedup := self.speedup)):
            return None
        return speedup.scaled(self.base.setting.ranks / self.cell.setting.ranks)


def rank_sweeps(report: Report) -> Iterator[list[RankScaling]]:
    """One list for each machine and setting that had several ranks."""
    groups = alike_but_for(report.grids, "ranks", "nodes", "cores")
    for grids in (g for g in groups if any(grid.setting.ranks > 1 for grid in g)):
        series: dict[tuple[str, Software], list[tuple[Grid, Cell]]] = defaultdict(list)
        for grid, cell, _ in timed_cells(sorted(grids, key=lambda g: g.setting.ranks)):
            series[cell.workload.network, cell.software].append((grid, cell))
        found = [
            scaling
            for entries in series.values()
            for grid, cell in entries
            if cell.setting.ranks > 1
            for scaling in _against_bases(grid, cell, [other for _, other in entries])
        ]
        if found:
            yield found


def _against_bases(grid: Grid, cell: Cell, others: list[Cell]) -> list[RankScaling]:
    ranks, batch = cell.setting.ranks, cell.workload.batch
    fewer = [c for c in others if c.setting.ranks < ranks]
    bases = {
        "strong": [c for c in fewer if c.workload.batch == batch],
        "weak": [c for c in fewer if c.workload.batch * ranks == batch * c.setting.ranks],
    }
    found = [RankScaling(grid, cell, kind, cells[0]) for kind, cells in bases.items() if cells]
    return found or [RankScaling(grid, cell)]


def rank_views(report: Report) -> Iterator[Part]:
    for sweep in rank_sweeps(report):
        first = sweep[0].grid
        own = f"ranks={first.setting.ranks}"
        where = first.name.replace(f"/{own}", "").replace(f"@{own}/", "@").replace(f"@{own}", "")
        yield _table(where, sweep, report)
        for kind in ("strong", "weak"):
            points = {
                (base, cell): (
                    cell,
                    report.heading(base.workload),
                    s.grid.rows[cell.software],
                    (cell.setting.ranks, speedup),
                )
                for s in sweep
                if s.kind == kind and (base := s.base) and s.speedup
                for cell, speedup in ((base, exactly(1)), (s.cell, s.speedup))
            }
            texts = (f"ranks-{kind}-{slug(where)}", f"{kind.capitalize()} scaling on {where}")
            axes = ("ranks", "speedup over the fewest ranks")
            yield from curves(points.values(), *texts, *axes, doubling_x=True)


def _table(where: str, sweep: list[RankScaling], report: Report) -> Table:
    headers = ["network", "framework", "scaling", "ranks", "speedup", "efficiency", "communication"]
    table = Table(f"Scaling with ranks on {where}", headers, labels=3)
    table.legend.append(_LEGEND)
    for s in sweep:
        cell, share, nodes = s.cell, s.cell.extras.communication_share, s.cell.setting.nodes
        ranks = f"{s.base.setting.ranks} to " if s.base else ""
        ranks += f"{cell.setting.ranks}" + (f" on {nodes} nodes" if nodes > 1 else "")
        marks = flag_marks(table, [cell, s.base or cell])
        entries = [
            *map(Entry, (report.heading(cell.workload), s.grid.rows[cell.software])),
            Entry(s.kind) if s.kind else NOTHING,
            Entry(ranks),
            Entry(with_margin(s.speedup, "x"), marks=marks) if s.speedup else NOTHING,
            Entry(f"{s.efficiency.value:.0%}") if s.efficiency else NOTHING,
            NOTHING if share is None else Entry(f"{share:.0%}"),
        ]
        table.rows.append(Row(entries))
    return table
