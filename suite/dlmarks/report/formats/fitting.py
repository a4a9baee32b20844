"""Fitting a table into a width: by wrapping its words, and if that is not enough, in pieces."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from dlmarks.report.views.table import Entry, Table

# Words in a column are not wrapped more tightly than this, which holds "tensorflow 2.22.0".
_NARROWEST_LABEL = 17


class Measure(NamedTuple):
    """How much room a format needs, in characters."""

    of_entry: Callable[[Entry], int]
    between_columns: int
    # What it adds to the width of a heading.
    beside_heading: int = 0


class _Column(NamedTuple):
    natural: int
    # With its words wrapped.
    least: int


def fitted(table: Table, width: int, measure: Measure) -> list[tuple[Table, list[int]]]:
    """Each piece with the widths of its columns. Numbers are never wrapped."""
    columns = [_column(table, index, width, measure) for index in range(len(table.headers))]
    labels, starts = columns[: table.labels], [table.labels]
    for index in range(table.labels + 1, len(columns)):
        tight = [column.least for column in (*labels, *columns[starts[-1] : index + 1])]
        if _total(tight, measure) > width:
            starts.append(index)
    groups = ([*labels, *columns[start:end]] for start, end in pairwise([*starts, len(columns)]))
    widths = (_narrowed(group, width, measure) for group in groups)
    return list(zip(table.cut_at(starts), widths, strict=True))


def _column(table: Table, index: int, width: int, measure: Measure) -> _Column:
    header, entries = table.headers[index], [row.entries[index] for row in table.rows]
    body = least = max(map(measure.of_entry, entries), default=0)
    if index < table.labels:
        word = max((_longest_word(entry.text) for entry in entries), default=0)
        least = min(body, max(_NARROWEST_LABEL, min(word, width // 3)))
    return _Column(
        max(body, len(header) + measure.beside_heading),
        max(least, min(_longest_word(header), width // 3) + measure.beside_heading),
    )


def _narrowed(columns: list[_Column], width: int, measure: Measure) -> list[int]:
    widths = [column.natural for column in columns]
    for _ in range(_total(widths, measure) - width):
        loosest = max(range(len(widths)), key=lambda index: widths[index] - columns[index].least)
        widths[loosest] = max(widths[loosest] - 1, columns[loosest].least)
    return widths


def _total(widths: list[int], measure: Measure) -> int:
    return sum(widths) + measure.between_columns * (len(widths) - 1)


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)
