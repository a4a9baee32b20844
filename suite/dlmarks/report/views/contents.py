"""All the tables and figures of a report, in their order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dlmarks.kind import KINDS, part_of, traits_of
from dlmarks.report.analysis.model import Report
from dlmarks.report.views.charts import study_charts
from dlmarks.report.views.common import Figure, Part
from dlmarks.report.views.fleet import fleet_views
from dlmarks.report.views.language import is_of_language, language_views
from dlmarks.report.views.readings import reading_tables
from dlmarks.report.views.settings import ceiling_table
from dlmarks.report.views.side_by_side import side_by_side_views
from dlmarks.report.views.table import Table
from dlmarks.report.views.tables import device_tables, study_tables
from dlmarks.report.views.training import sustained_views

# Columns of numbers, where the width of the screen is unknown.
WIDEST = 8


def report_tables(report: Report) -> list[Table]:
    return [piece for table in whole_tables(report) for piece in table.split(WIDEST)]


def whole_tables(report: Report, *, brief: bool = False) -> list[Table]:
    tables = [part for part in fleet_views(report) if isinstance(part, Table)]
    if not report.is_fleet_check:
        tables += [part for part in language_views(report) if isinstance(part, Table)]
        tables += device_tables(_without_language(report)) if brief else study_tables(report)
        tables += [part for part in _parts(report) if isinstance(part, Table)]
        tables += [] if brief else [ceiling_table(report), *reading_tables(report)]
    else:
        # What no ranking covers: a node that is unlike all others, searches and scripts.
        ranked = {standing.grid for fleet in report.fleets for standing in fleet.standings}
        rest = replace(report, grids=[grid for grid in report.grids if grid not in ranked])
        unranked = (task for task in KINDS if not traits_of(task).is_timing)
        parts = (*device_tables(rest), *_views_of(unranked, rest), *sustained_views(report))
        tables += [part for part in parts if isinstance(part, Table)]
    return [table for table in tables if table.rows]


def report_figures(report: Report) -> list[Figure]:
    """What a study is about comes before the step times that every study has."""
    parts = list(fleet_views(report))
    if not report.is_fleet_check:
        parts += [*language_views(report), *_parts(report), *study_charts(report)]
    return [part for part in parts if not isinstance(part, Table)]


def _without_language(report: Report) -> Report:
    """Its own tables have said all, unless there are speedups."""
    compared = {matchup.grid for matchup in report.matchups}
    return replace(
        report, grids=[g for g in report.grids if g in compared or not is_of_language(g)]
    )


def _parts(report: Report) -> Iterator[Part]:
    yield from _views_of(KINDS, report)
    yield from side_by_side_views(report)


def _views_of(tasks: Iterable[str], report: Report) -> Iterator[Part]:
    return (part for task in tasks for part in part_of(task, "views").views(report))
