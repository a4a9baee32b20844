"""From the bytes of a table, however it was saved, to its header and rows of text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dlmarks.errors import DlmarksError

MAX_BYTES = 100_000_000
_DELIMITERS = ",;\t|"
# Given a free choice, a detector misreads short files.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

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
    """The header is the early line that scores highest."""
    import clevercsv

    text = _read_text(path)
    lines = io.StringIO(text[:100_000], newline="").readlines()
    scores = [header_score(re.split(f"[{_DELIMITERS}]", line)) for line in lines]
    if not any(scores):
        raise DlmarksError(
            f"{path}:1: no header row was found",
            fix="save the sheet as CSV, with the columns device,framework,network,batch,ms",
        )
    best = scores.index(max(scores))
    # Titles, decimal commas and padding mislead the sniffer, so it sees only the bare header.
    dialect = clevercsv.Sniffer().sniff(lines[best].replace(" ", ""), list(_DELIMITERS))
    delimiter = (dialect and dialect.delimiter) or ","
    rows = list(_rows(text, delimiter, path))
    position = sum(line <= best + 1 for line, _ in rows) - 1
    return Delimited(delimiter, *rows[position], rows[position + 1 :], rows[:position])


def _read_text(path: Path) -> str:
    import chardet

    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DlmarksError(f"cannot read {path}: {error.strerror}") from error
    if too_large or len(content) > MAX_BYTES:
        raise DlmarksError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    name = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if "\0" in (text := content.decode(name or "ascii", errors="replace")):
        raise DlmarksError(f"{path} is not text, or is damaged", fix="save the sheet as CSV")
    return text


def _rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if reader.line_num > line and any(_holds_a_row(c, delimiter) for c in cells):
                raise csv.Error("a cell runs on into the rows below")
            if any(stripped):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise DlmarksError(
            f"{path}:{line}: {error}", cause="a quotation mark may not be closed"
        ) from error


def _holds_a_row(cell: str, delimiter: str) -> bool:
    return any(later.count(delimiter) > 1 for later in cell.splitlines()[1:])
