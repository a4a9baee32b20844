"""Sweeps over CPU threads: how well they scale, and a GPU against the best of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from dlmarks.estimates import Estimate, ratio
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.aggregates import Pair
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell, Software, Workload
from dlmarks.report.views.charts import slug
from dlmarks.report.views.common import Part, curves, differing_in, exactly, timed_cells
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks, pair_marks


@dataclass(frozen=True)
class Scaling:
    """One cell against the same work on the fewest threads."""

    grid: Grid
    cell: Cell
    base: Cell
    speedup: Estimate

    @property
    def threads(self) -> int:
        return self.cell.setting.threads or 1

    @property
    def efficiency(self) -> Estimate:
        return ratio(self.speedup, exactly(self.threads / (self.base.setting.threads or 1)))


def sweeps(report: Report) -> Iterator[list[Scaling]]:
    """One list for each machine and setting that was swept."""
    on_cpus = (grid for grid in report.grids if grid.setting.threads)
    for group in differing_in(on_cpus, "threads", "cores"):
        series: dict[tuple[Workload, Software], list[tuple[Grid, Cell, Estimate]]] = defaultdict(
            list
        )
        for grid, cell, ms in timed_cells(sorted(group, key=lambda g: g.setting.threads or 0)):
            series[cell.workload, cell.software].append((grid, cell, ms))
        found = [
            Scaling(grid, cell, base, exactly(1) if cell is base else ratio(base_ms, ms))
            for entries in series.values()
            if entries[1:]
            for (_, base, base_ms), (grid, cell, ms) in product(entries[:1], entries)
        ]
        if found:
            yield found


def over_best_cpu(report: Report) -> Iterator[tuple[Grid, Pair]]:
    """For each cell that has several baselines, the one that is hardest to beat."""
    pairs: dict[tuple[Grid, Workload, Software], list[Pair]] = defaultdict(list)
    swept: dict[Grid, set[int | None]] = defaultdict(set)
    for matchup in report.matchups:
        swept[matchup.grid].add(matchup.baseline.setting.threads)
    for matchup in (m for m in report.matchups if len(swept[m.grid]) > 1):
        for pair in matchup.pairs:
            pairs[matchup.grid, pair.cell.workload, pair.cell.software].append(pair)
    for (grid, _, _), found in pairs.items():
        yield grid, min(found, key=lambda pair: pair.speedup.value)


def thread_views(report: Report) -> Iterator[Part]:
    for sweep in sweeps(report):
        where = sweep[0].grid.name.replace(f"threads={sweep[0].threads}", "").strip("@/")
        yield _scaling_table(where, sweep, report)
        for name, title, axis in (
            ("speedup", "Scaling", "speedup over the fewest threads"),
            ("efficiency", "Efficiency", "speedup per thread"),
        ):
            points = (
                (
                    s.cell,
                    report.heading(s.cell.workload),
                    s.grid.rows[s.cell.software],
                    (s.threads, getattr(s, name)),
                )
                for s in sweep
            )
            texts = (f"threads-{name}-{slug(where)}", f"{title} with threads on {where}")
            yield from curves(points, *texts, "threads", axis, doubling_x=True)
    yield _best_cpu_table(report)


def _scaling_table(where: str, sweep: list[Scaling], report: Report) -> Table:
    counts = sorted({scaling.threads for scaling in sweep})
    headers = ["network", "framework", *(count_of(count, "thread") for count in counts)]
    table = Table(f"Scaling with threads on {where}", headers, labels=2)
    table.legend.append("Speedup over the fewest threads, and in brackets its share of the ideal.")
    rows: dict[tuple[str, str], dict[int, Entry]] = defaultdict(dict)
    for s in sweep:
        text = f"{with_margin(s.speedup, 'x')} ({s.efficiency.value:.0%})"
        marks = flag_marks(table, [s.cell, s.base])
        labels = (report.heading(s.cell.workload), s.grid.rows[s.cell.software])
        rows[labels][s.threads] = Entry("1x" if s.cell is s.base else text, marks=marks)
    for labels, entries in rows.items():
        table.rows.append(Row([*map(Entry, labels), *(entries.get(n, NOTHING) for n in counts)]))
    return table


def _best_cpu_table(report: Report) -> Table:
    headers = ["device", "network", "framework", "best threads", "their ms", "speedup"]
    table = Table("Speedup over the best CPU setting", headers, labels=3)
    for grid, pair in over_best_cpu(report):
        assert pair.baseline.ms
        texts = (
            *(grid.name, report.heading(pair.cell.workload), grid.rows[pair.cell.software]),
            *(str(pair.baseline.setting.threads), significant(pair.baseline.ms.value)),
        )
        speedup = Entry(with_margin(pair.speedup, "x"), marks=pair_marks(table, [pair]))
        table.rows.append(Row([*map(Entry, texts), speedup]))
    return table
