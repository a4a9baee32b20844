"""Shorter layouts of a table, for a terminal that would otherwise get it in pieces."""

from collections.abc import Iterator
from dataclasses import replace

from dlmarks.report.views.table import Entry, Row, Table


def compact_layouts(table: Table) -> Iterator[Table]:
    """The fullest first."""
    table = _without_common_marks(table)
    compact = replace(table, rows=[line for row in table.rows for line in _compact(row, table)])
    yield compact
    yield compact.without_minor_columns()
    if table.labels == 1 and table.first_summary:
        plain = [next(_compact(row, table)) for row in table.rows]
        yield replace(table, rows=plain).turned().without_minor_columns()


def _without_common_marks(table: Table) -> Table:
    """A footnote on every figure is said once."""
    figures = [e for row in table.rows for e in row.entries[table.labels :] if e.text.strip("-")]
    common = {n for n in figures[0].marks if all(n in e.marks for e in figures)} if figures else ()
    notes = dict(enumerate(table.footnotes, start=1))
    numbers = {old: new for new, old in enumerate(sorted(notes.keys() - common), start=1)}

    def renumbered(entry: Entry) -> Entry:
        return replace(entry, marks=tuple(numbers[n] for n in entry.marks if n in numbers))

    return replace(
        table,
        rows=[replace(row, entries=list(map(renumbered, row.entries))) for row in table.rows],
        legend=[*table.legend, *(notes[number] for number in sorted(common))],
        footnotes=[notes[number] for number in numbers],
    )


def _compact(row: Row, table: Table) -> Iterator[Row]:
    """Only a summary keeps its rates, each in a row that names the unit once."""
    labels, figures = row.entries[: table.labels], row.entries[table.labels :]
    yield replace(row, entries=[*labels, *(replace(entry, details=()) for entry in figures)])
    rates = [dict(detail.rpartition(" ")[::-2] for detail in entry.details) for entry in figures]
    units = dict.fromkeys(unit for own in rates for unit in own) if row.is_summary else ()
    for unit in units:
        named = [*[Entry("")] * (table.labels - 1), Entry(f"in {unit}")]
        yield Row([*named, *(Entry(own.get(unit, "")) for own in rates)], is_summary=True)
