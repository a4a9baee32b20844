"""A table as text, ready for any format to lay out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from dlmarks.errors import printable as printable


@dataclass(frozen=True)
class Entry:
    text: str
    # Set in a smaller line below the text.
    details: tuple[str, ...] = ()
    # Numbers of the table's footnotes.
    marks: tuple[int, ...] = ()
    is_best: bool = False
    # What a page sorts it by, if not by its text.
    order: float | None = None


NOTHING = Entry("-")


@dataclass(frozen=True)
class Row:
    entries: list[Entry]
    # A row that sums up those above it.
    is_summary: bool = False


@dataclass
class Table:
    title: str
    headers: list[str]
    rows: list[Row] = field(default_factory=list)
    # How many leading columns hold words; the rest hold numbers.
    labels: int = 1
    legend: list[str] = field(default_factory=list)
    footnotes: list[str] = field(default_factory=list)
    # A terminal shows it only with --details.
    is_detail: bool = False
    # Headings that a terminal leaves out rather than cut the table in pieces.
    minor: tuple[str, ...] = ()

    def mark(self, *notes: str) -> tuple[int, ...]:
        self.footnotes += [note for note in dict.fromkeys(notes) if note not in self.footnotes]
        return tuple(sorted({self.footnotes.index(note) + 1 for note in notes}))

    def split(self, widest: int) -> list["Table"]:
        """Tables of at most `widest` columns of numbers. The last has the legend and footnotes."""
        count = len(self.headers) - self.labels
        if count <= widest:
            return [self]
        size = math.ceil(count / math.ceil(count / widest))
        return self.cut_at(range(self.labels, len(self.headers), size))

    def cut_at(self, starts: Sequence[int]) -> list["Table"]:
        """Each piece has the labels, and the columns from its start to the next."""
        pieces: list[Table] = []
        for start, end in pairwise([*starts, len(self.headers)]):
            kept = [*range(self.labels), *range(start, end)]
            rows = [replace(row, entries=[row.entries[i] for i in kept]) for row in self.rows]
            title = self.title + (" (continued)" if pieces else "")
            pieces.append(Table(title, [self.headers[i] for i in kept], rows, self.labels))
        pieces[-1].legend, pieces[-1].footnotes = self.legend, self.footnotes
        return pieces

    def without_empty_columns(self) -> "Table":
        kept = [
            index
            for index in range(len(self.headers))
            if any(row.entries[index] not in (NOTHING, Entry("")) for row in self.rows)
        ]
        return self._with_columns(kept)

    def without_minor_columns(self) -> "Table":
        dropped = [header.lower() for header in self.headers if header in self.minor]
        table = self._with_columns([i for i, h in enumerate(self.headers) if h not in self.minor])
        legend = [line for line in self.legend if not any(h in line.lower() for h in dropped)]
        return replace(table, legend=legend)

    def turned(self) -> "Table":
        """Rows become columns. It is for a table with one column of labels."""
        rows = [
            Row([Entry(header), *(row.entries[index] for row in self.rows)])
            for index, header in enumerate(self.headers[1:], start=1)
        ]
        headers = [self.headers[0], *(row.entries[0].text for row in self.rows)]
        return replace(self, headers=headers, rows=rows)

    def _with_columns(self, kept: Sequence[int]) -> "Table":
        return replace(
            self,
            headers=[self.headers[index] for index in kept],
            rows=[replace(row, entries=[row.entries[i] for i in kept]) for row in self.rows],
            labels=sum(index < self.labels for index in kept),
        )

    @property
    def first_summary(self) -> Row | None:
        return next((row for row in self.rows if row.is_summary), None)
