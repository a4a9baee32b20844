"""A report for the terminal."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from tabulate import SEPARATING_LINE, tabulate

from dlmarks.report.analysis.model import Report
from dlmarks.report.views.contents import report_tables
from dlmarks.report.views.findings import answer, problems
from dlmarks.report.views.fleet_findings import fleet_answer
from dlmarks.report.views.table import Entry, Row, Table, printable


def report_text(report: Report, *, brief: bool = False) -> str:
    """In brief: no summaries or readings, and rates for the mean alone."""
    tables = report_tables(report, brief=brief)
    parts = [_lines(fleet_answer(report) if brief else answer(report))]
    parts += [table_text(table, brief=brief) for table in tables]
    for problem in problems(report):
        facts = (f"  {name + ':':6} {text}" for name, text in problem.facts.items())
        parts.append(_lines([problem.title, *facts]))
    remarks = [
        *(f"Warning: {warning}" for warning in report.warnings),
        *(f"Note: {note}" for note in report.notes),
        *(f"Source of {s.name}: {s.credit}" for s in report.sources if s.credit),
    ]
    return "\n\n".join(filter(None, [*parts, _lines(remarks)]))


def table_text(table: Table, *, brief: bool = False) -> str:
    rows: list[list[str] | str] = []
    first_summary = table.first_summary
    for row in table.rows:
        if row is first_summary:
            rows.append(SEPARATING_LINE)
        rows.append(
            [_entry(entry, index < table.labels) for index, entry in enumerate(row.entries)]
        )
        rows += detail_lines(row, brief=brief and not row.is_summary)
    body = tabulate(
        rows,
        list(map(printable, table.headers)),
        disable_numparse=True,
        colalign=["left"] * table.labels + ["right"] * (len(table.headers) - table.labels),
    )
    footnotes = (f"[{number}] {note}" for number, note in enumerate(table.footnotes, start=1))
    return "\n\n".join(
        filter(None, [printable(table.title), body, _lines([*table.legend, *footnotes])])
    )


def detail_lines(row: Row, *, brief: bool = False) -> Iterator[list[str]]:
    details = (entry.main_details if brief else entry.details for entry in row.entries)
    return map(list, zip_longest(*details, fillvalue=""))


def _entry(entry: Entry, is_label: bool) -> str:
    """Marks go on the ragged side, so that digits stay in line."""
    if not entry.marks:
        return printable(entry.text)
    parts = [printable(entry.text), "".join(f"[{number}]" for number in entry.marks)]
    return " ".join(filter(None, parts if is_label else parts[::-1]))


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))
