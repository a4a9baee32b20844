"""From the bytes of a table, however it was saved, to its header and rows of text."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bs4.dammit import UnicodeDammit

from dlmarks.errors import DlmarksError

MAX_BYTES = 100_000_000
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    header_line: int
    header: list[str]
    # Each with the line that it starts on. Empty rows are left out.
    rows: list[Row]
    above_header: list[Row]


def read_delimited(path: Path, header_score: Callable[[list[str]], int]) -> Delimited:
    """The header is the early row, under any delimiter, that scores highest."""
    text = _read_text(path)
    best_score, delimiter, header_line = 0, ",", 0
    for candidate in _DELIMITERS:
        for line, cells in islice(_rows(text[:100_000], candidate, None), _ROWS_ABOVE_HEADER):
            if (score := header_score(cells)) > best_score:
                best_score, delimiter, header_line = score, candidate, line
    if not best_score:
        raise DlmarksError(
            f"{path}:1: no header row was found",
            fix="give the table the columns device,framework,network,batch,ms",
        )
    rows = list(_rows(text, delimiter, path))
    position = next(index for index, (line, _) in enumerate(rows) if line == header_line)
    return Delimited(
        delimiter, header_line, rows[position][1], rows[position + 1 :], rows[:position]
    )


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DlmarksError(f"cannot read {path}: {error.strerror}") from error
    if too_large or len(content) > MAX_BYTES:
        raise DlmarksError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    if content.startswith(_SPREADSHEETS):
        raise DlmarksError(f"{path} is a spreadsheet or an archive", fix="save the sheet as CSV")
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise DlmarksError(f"{path} is not text that can be read", fix="save it as CSV in UTF-8")
    return text


def _rows(text: str, delimiter: str, strict_for: Path | None) -> Iterator[Row]:
    """Faults are reported against `strict_for`; while sniffing, they only end the search."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if (
                strict_for
                and reader.line_num > line
                and any(_holds_a_row(c, delimiter) for c in cells)
            ):
                raise csv.Error("a cell runs on into the rows below")
            if any(stripped):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        if strict_for:
            raise DlmarksError(
                f"{strict_for}:{line}: {error}", cause="a quotation mark may not be closed"
            ) from error


def _holds_a_row(cell: str, delimiter: str) -> bool:
    return any(later.count(delimiter) > 1 for later in cell.splitlines()[1:])
