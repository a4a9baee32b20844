"""A report for the terminal."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from itertools import repeat, zip_longest

from tabulate import SEPARATING_LINE, tabulate

from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.compacting import compact_layouts
from dlmarks.report.formats.fitting import Measure, fitted
from dlmarks.report.views.contents import WIDEST, headline, whole_tables
from dlmarks.report.views.findings import Problem, problems
from dlmarks.report.views.standing import standing
from dlmarks.report.views.table import Entry, Table, printable

_MEASURE = Measure(
    lambda entry: max(map(len, (_entry(entry, is_label=True), *entry.details))),
    between_columns=2,
    beside_heading=2,
)


def report_text(report: Report, *, width: int | None = None) -> str:
    """Every table and note. With no width, no line is wrapped."""
    parts = [lines_text([*headline(report), *standing(report)], width)]
    parts += [table_text(table, width=width) for table in whole_tables(report)]
    parts += [problem_text(problem, width) for problem in problems(report.focus)]
    remarks = [
        *(f"Warning: {warning}" for warning in report.warnings),
        *(f"Note: {note}" for note in report.notes),
        *credits_of(report),
    ]
    return "\n\n".join(filter(None, [*parts, lines_text(remarks, width)]))


def credits_of(report: Report) -> list[str]:
    return [f"Source of {s.name}: {s.credit}" for s in report.sources if s.credit]


def problem_text(problem: Problem, width: int | None) -> str:
    """A log's path and a command stay on one line each, so that they can be copied."""
    lines = [lines_text([problem.title], width)]
    for name, text in problem.facts.items():
        room = None if name in ("log", "rerun") else width
        lines.append(lines_text([f"  {name + ':':6} {text}"], room, indent=" " * 9))
    return "\n".join(lines)


def terminal_width(piped: int = 80) -> int:
    return shutil.get_terminal_size((piped, 0)).columns


def table_text(table: Table, *, brief: bool = False, width: int | None = None) -> str:
    if brief and width:
        table = min(compact_layouts(table), key=lambda layout: len(fitted(layout, width, _MEASURE)))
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
            [
                line
                for part in (text, *map(printable, entry.details))
                for line in _wrapped(part, room)
            ]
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


def _wrapped(text: str, room: int) -> list[str]:
    return textwrap.wrap(text, room, break_on_hyphens=False) if 0 < room < len(text) else [text]


def _entry(entry: Entry, is_label: bool) -> str:
    """Marks go on the ragged side, so that digits stay in line."""
    if not entry.marks:
        return printable(entry.text)
    parts = [printable(entry.text), "".join(f"[{number}]" for number in entry.marks)]
    return " ".join(filter(None, parts if is_label else parts[::-1]))


def lines_text(lines: Iterable[str], width: int | None = None, indent: str = "") -> str:
    """A path or a flag is not broken, so that it can be copied."""
    safe = map(printable, lines)
    if width:
        wrapper = textwrap.TextWrapper(
            width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        safe = map(wrapper.fill, safe)
    return "\n".join(safe)
