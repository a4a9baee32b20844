"""dlmarks' results from Python. docs/reports.md has an example."""

from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate
from dlmarks.report.analysis.aggregates import Best, Geomean, Matchup, Pair, Span, Speedup
from dlmarks.report.analysis.comparison import Change, Comparison, compare
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report, load_report
from dlmarks.report.cells.cell import Cell, Setting, Software, Workload
from dlmarks.report.formats.data import report_document
from dlmarks.report.formats.figures import write_figures
from dlmarks.report.formats.rendering import render
from dlmarks.report.sources.hints import Hints
from dlmarks.report.views.table import Table
from dlmarks.report.views.tables import study_tables

__all__ = [
    "Best",
    "Cell",
    "Change",
    "Comparison",
    "DlmarksError",
    "Estimate",
    "Geomean",
    "Grid",
    "Hints",
    "Matchup",
    "Pair",
    "Report",
    "Setting",
    "Software",
    "Span",
    "Speedup",
    "Table",
    "Workload",
    "compare",
    "load_report",
    "render",
    "report_document",
    "study_tables",
    "write_figures",
]
