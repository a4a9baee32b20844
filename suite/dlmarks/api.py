"""dlmarks' results from Python. docs/reports.md has an example."""

from dlmarks.errors import DlmarksError
from dlmarks.report.aggregates import Best, Geomean, Matchup, Pair, Span, Speedup
from dlmarks.report.cells import Cell, Setting, Software, Workload
from dlmarks.report.comparison import Change, Comparison, compare
from dlmarks.report.estimates import Estimate
from dlmarks.report.formats.data import report_document
from dlmarks.report.formats.figures import write_figures
from dlmarks.report.formats.rendering import render
from dlmarks.report.grids import Grid
from dlmarks.report.model import Report, load_report
from dlmarks.report.table import Table
from dlmarks.report.tables import study_tables

__all__ = [
    "Best",
    "Cell",
    "Change",
    "Comparison",
    "DlmarksError",
    "Estimate",
    "Geomean",
    "Grid",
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
