"""All the tables and figures of a report, in their order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dlmarks.kind import KINDS, part_of, traits_of
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.ranking import over_strongest_baselines
from dlmarks.report.views.charts import study_charts
from dlmarks.report.views.common import Figure, Part
from dlmarks.report.views.findings import answer
from dlmarks.report.views.fleet import fleet_views
from dlmarks.report.views.language import is_of_language, language_views
from dlmarks.report.views.readings import reading_tables
from dlmarks.report.views.results_table import results_answer, results_table
from dlmarks.report.views.settings import ceiling_table
from dlmarks.report.views.side_by_side import side_by_side_views
from dlmarks.report.views.table import Table
from dlmarks.report.views.tables import device_tables, study_tables
from dlmarks.report.views.threads import sweeps
from dlmarks.report.views.training import sustained_views
from dlmarks.report.views.value import value_views

# Columns of numbers, where the width of the screen is unknown.
WIDEST = 8


def headline(report: Report) -> list[str]:
    """The first sentence is a page's title."""
    return answer(report.focus) if report.focus.sources else results_answer(report)


def report_tables(report: Report) -> list[Table]:
    return [piece for table in whole_tables(report) for piece in table.split(WIDEST)]


def whole_tables(report: Report, *, with_results: bool = True) -> list[Table]:
    own = report.focus
    parts: list[Part] = [*[results_table(report)] * with_results, *value_views(report)]
    if own.is_fleet_check:
        return _tables([*parts, *_fleet_check(own)])
    parts += [*fleet_views(own), *language_views(own), *study_tables(own), *_parts(own)]
    return _tables([*parts, ceiling_table(own), *reading_tables(own)])


def main_tables(report: Report) -> list[Table]:
    """What the study is about, with nothing said twice."""
    own = report.focus
    is_priced = any(values[0].price for values in report.values)
    parts: list[Part] = [
        results_table(report, brief=True),
        *(value_views(report) if is_priced else ()),
    ]
    if own.is_fleet_check:
        return _tables([*parts, *_fleet_check(own)])
    if is_priced and len(own.sources) + len(own.grids) > 2:
        return _tables(parts)
    parts += fleet_views(own)
    own = _without_baselines(own)
    parts += [*language_views(own), *device_tables(_uncovered(own), brief=True)]
    return [table for table in _tables([*parts, *_parts(own)]) if not table.is_detail]


def report_figures(report: Report) -> list[Figure]:
    """What a study is about comes before the step times that every study has."""
    own = report.focus
    parts = [*value_views(report), *fleet_views(own)]
    if not own.is_fleet_check:
        parts += [*language_views(own), *_parts(own), *study_charts(own)]
    return [part for part in parts if not isinstance(part, Table)]


def _tables(parts: Iterable[Part]) -> list[Table]:
    return [part for part in parts if isinstance(part, Table) and part.rows]


def _fleet_check(report: Report) -> list[Part]:
    """The rankings, and what none covers: a node unlike all others, searches and scripts."""
    ranked = {standing.grid for fleet in report.fleets for standing in fleet.standings}
    rest = replace(report, grids=[grid for grid in report.grids if grid not in ranked])
    unranked = (task for task in KINDS if not traits_of(task).is_timing)
    others = (*device_tables(rest), *_views_of(unranked, rest), *sustained_views(report))
    return [*fleet_views(report), *others]


def _without_baselines(report: Report) -> Report:
    """The speedup over the strongest of them says enough."""
    baselines = {matchup.baseline for matchup in report.matchups}
    return replace(
        report,
        grids=[grid for grid in report.grids if grid not in baselines],
        matchups=over_strongest_baselines(report.matchups),
    )


def _uncovered(report: Report) -> Report:
    """A language model has its own table, and of a sweep only the most threads need times."""
    compared = {matchup.grid for matchup in report.matchups}
    covered = set(filter(is_of_language, report.grids))
    for sweep in sweeps(report):
        most = max(each.threads for each in sweep)
        covered.update(each.grid for each in sweep if each.threads < most)
    return replace(report, grids=[g for g in report.grids if g in compared or g not in covered])


def _parts(report: Report) -> Iterator[Part]:
    yield from _views_of(KINDS, report)
    yield from side_by_side_views(report)


def _views_of(tasks: Iterable[str], report: Report) -> Iterator[Part]:
    return (part for task in tasks for part in part_of(task, "views").views(report))
