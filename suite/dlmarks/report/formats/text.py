"""A report for the terminal."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat, zip_longest

from tabulate import SEPARATING_LINE, tabulate

from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.fitting import Measure, fitted
from dlmarks.report.views.contents import WIDEST, whole_tables
from dlmarks.report.views.findings import answer, problems
from dlmarks.report.views.fleet_findings import fleet_answer
from dlmarks.report.views.table import Entry, Row, Table, printable

_MEASURE = Measure(
    lambda entry: max(map(len, (_entry(entry, is_label=True), *entry.details))),
    between_columns=2,
    beside_heading=2,
)


def report_text(report: Report, *, brief: bool = False, width: int | None = None) -> str:
    """In brief: no summaries or readings, and rates for the mean alone."""
    parts = [lines_text(fleet_answer(report) if brief else answer(report), width)]
    parts += [table_text(t, brief=brief, width=width) for t in whole_tables(report, brief=brief)]
    for problem in problems(report):
        facts = (f"  {name + ':':6} {text}" for name, text in problem.facts.items())
        parts.append(lines_text([problem.title, *facts]))
    remarks = [
        *(f"Warning: {warning}" for warning in report.warnings),
        *(f"Note: {note}" for note in report.notes),
        *(f"Source of {s.name}: {s.credit}" for s in report.sources if s.credit),
    ]
    return "\n\n".join(filter(None, [*parts, lines_text(remarks, width)]))


def terminal_width() -> int | None:
    """None where the output is piped, unless COLUMNS says."""
    return shutil.get_terminal_size((0, 0)).columns or None


def table_text(table: Table, *, brief: bool = False, width: int | None = None) -> str:
    if brief:
        rows = [row if row.is_summary else _without_details(row) for row in table.rows]
        table = replace(table, rows=rows)
    pieces = fitted(table, width, _MEASURE) if width else [(p, []) for p in table.split(WIDEST)]
    return "\n\n".join(_piece_text(piece, widths, width) for piece, widths in pieces)


def _piece_text(table: Table, widths: list[int], width: int | None) -> str:
    rows: list[Sequence[str] | str] = []
    first_summary = table.first_summary
    for row in table.rows:
        if row is first_summary:
            rows.append(SEPARATING_LINE)
        texts = (_entry(entry, index < table.labels) for index, entry in enumerate(row.entries))
        columns = (
            [*_wrapped(text, room), *entry.details]
            for text, entry, room in zip(texts, row.entries, widths or repeat(0), strict=False)
        )
        rows += zip_longest(*columns, fillvalue="")
    rooms = (room - _MEASURE.beside_heading for room in widths) if widths else repeat(0)
    body = tabulate(
        rows,
        [
            "\n".join(_wrapped(printable(h), room))
            for h, room in zip(table.headers, rooms, strict=False)
        ],
        disable_numparse=True,
        colalign=["left"] * table.labels + ["right"] * (len(table.headers) - table.labels),
    )
    footnotes = (f"[{number}] {note}" for number, note in enumerate(table.footnotes, start=1))
    notes = lines_text([*table.legend, *footnotes], width)
    return "\n\n".join(filter(None, [lines_text([table.title], width), body, notes]))


def _without_details(row: Row) -> Row:
    return replace(row, entries=[replace(entry, details=()) for entry in row.entries])


def _wrapped(text: str, room: int) -> list[str]:
    return textwrap.wrap(text, room, break_on_hyphens=False) if 0 < room < len(text) else [text]


def _entry(entry: Entry, is_label: bool) -> str:
    """Marks go on the ragged side, so that digits stay in line."""
    if not entry.marks:
        return printable(entry.text)
    parts = [printable(entry.text), "".join(f"[{number}]" for number in entry.marks)]
    return " ".join(filter(None, parts if is_label else parts[::-1]))


def lines_text(lines: Iterable[str], width: int | None = None) -> str:
    """A path or a flag is not broken, so that it can be copied."""
    safe = map(printable, lines)
    if width:
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        safe = map(wrapper.fill, safe)
    return "\n".join(safe)
