"""What each training reached and how soon, its curve, and its whole time beside the projection."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dlmarks.estimates import Estimate
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.real_data import score_text
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.common import Part, curves
from dlmarks.report.views.curves import Curves, Line, Point
from dlmarks.report.views.real_data import WAITING_LEGEND, Labels, waiting_entries
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks
from dlmarks.report.views.training import duration_text

# A cell, its network's heading and its own label.
Named = tuple[Cell, str, str]


def views(report: Report) -> Iterator[Part]:
    grids = report.grids_for("accuracy")
    labels = Labels(grids, with_workers=True)
    named = _by_network(report, grids, labels)
    yield _time_to_target(named, labels.where)
    yield _whole_training(named)
    yield from _curves(named, "accuracy", "accuracy on the test set, %")
    yield from _curves(named, "perplexity", "perplexity on the test set")


def _by_network(report: Report, grids: Sequence[Grid], labels: Labels) -> list[Named]:
    found = [(c, report.heading(c.workload), labels.of(g, c)) for g in grids for c in g.cells]
    headings = list(dict.fromkeys(heading for _, heading, _ in found))
    return sorted(found, key=lambda entry: headings.index(entry[1]))


def _time_to_target(named: Sequence[Named], where: str) -> Table:
    has_energy = any(cell.real_data.training_energy_j for cell, *_ in named)
    headers = ["network", "framework", "target", "at the end", "to the target"]
    table = Table(f"Time to accuracy{where}", headers + ["kJ"] * has_energy, labels=2)
    table.legend.append(
        "On the test set: a percentage is an accuracy, and a plain number a perplexity. The time "
        "includes reading the data and every test, but not compiling."
    )
    if seeds := {cell.processes for cell, *_ in named if (cell.processes or 0) > 1}:
        count = count_of(seeds.pop() or 0, "seed") if len(seeds) == 1 else "the seeds"
        table.legend.append(f"± is the 95% interval over {count}.")
    table.legend += ["kJ is the GPU's energy until the target."] * has_energy
    for cell, heading, label in named:
        data = cell.real_data
        entries = [Entry(heading), Entry(label), NOTHING, NOTHING, Entry(cell.status)]
        if data.seeds_on_target is not None:
            target = data.target_perplexity or 100 * (data.target_accuracy or 0)
            entries[2:] = [
                Entry(f"{target:g}{'' if data.target_perplexity else '%'}"),
                Entry(_score(cell), marks=_marks(table, cell)),
                Entry(_arrival(cell), marks=flag_marks(table, [cell])),
            ]
        joules = data.energy_to_target_j
        entries += [Entry(significant(joules / 1e3)) if joules else NOTHING] * has_energy
        table.rows.append(Row(entries))
    return table


def _marks(table: Table, cell: Cell) -> tuple[int, ...]:
    return () if cell.counts else table.mark("Unverified: its step did not match the reference.")


def _score(cell: Cell) -> str:
    data = cell.real_data
    if data.accuracy is not None and data.accuracy_high and data.accuracy_low is not None:
        margin = max(data.accuracy_high - data.accuracy, data.accuracy - data.accuracy_low)
        return f"{100 * data.accuracy:.2f} ±{100 * margin:.2f}%"
    return (score_text(data) or "diverged") + _margin(data.perplexity, data.perplexity_high)


def _margin(value: float | None, high: float | None) -> str:
    return f" ±{significant(100 * (high / value - 1), 2)}%" if value and high else ""


def _arrival(cell: Cell) -> str:
    data, seeds = cell.real_data, cell.processes or 1
    if seconds := data.seconds_to_target:
        return duration_text(seconds) + _margin(seconds, data.seconds_to_target_high)
    missed = seeds - (data.seeds_on_target or 0)
    return "missed" if missed == seeds else f"missed by {missed} of {seeds} seeds"


def _whole_training(named: Sequence[Named]) -> Table:
    headers = ["network", "framework", "steps", "projected", "measured", "in tests"]
    table = Table("Whole training on real data", [*headers, "waiting", "limit"], labels=2)
    table.legend += ["Projected is the time of a synthetic step, times the steps.", WAITING_LEGEND]
    for cell, heading, label in named:
        data, extras = cell.real_data, cell.extras
        times = (data.projected_training_s, extras.measured_training_s, data.testing_s)
        if extras.measured_training_s and extras.training_steps:
            entries = [Entry(heading), Entry(label), Entry(f"{extras.training_steps:,}")]
            entries += [Entry(duration_text(seconds)) if seconds else NOTHING for seconds in times]
            table.rows.append(Row([*entries, *waiting_entries(cell)]))
    return table


def _curves(named: Sequence[Named], measure: str, axis: str) -> Iterator[Curves]:
    scale = 100 if measure == "accuracy" else 1
    points = [(*entry, point) for entry in named for point in _mean_curve(entry[0], measure, scale)]
    targets = {
        heading: scale * getattr(cell.real_data, f"target_{measure}")
        for cell, heading, *_ in points
    }
    texts = (f"{measure}-over-time", f"{measure.capitalize()} against time", "seconds", axis)
    for figure in curves(points, *texts, zoomed=True):
        panels = [(name, [*own, _level(targets[name], own)]) for name, own in figure.panels]
        has_seeds = any(cell.learnings[1:] for cell, *_ in points)
        notes = ["Each point is the mean over the seeds."] * has_seeds
        yield replace(figure, panels=panels, notes=[*notes, *figure.notes])


def _mean_curve(cell: Cell, measure: str, scale: float) -> Iterator[Point]:
    for tests in zip(*(learning.tests for learning in cell.learnings), strict=False):
        scores = [getattr(test, measure) for test in tests]
        if None not in scores:
            seconds = statistics.fmean(test.seconds for test in tests)
            yield seconds, Estimate(scale * statistics.fmean(scores))


def _level(target: float, lines: Sequence[Line]) -> Line:
    end = max(line.points[-1][0] for line in lines)
    return Line("target", "", [(0, Estimate(target)), (end, Estimate(target))])
