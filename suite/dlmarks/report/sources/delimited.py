"""From the bytes of a table, however it was saved, to its header and rows of text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dlmarks.errors import DlmarksError
from dlmarks.progress import first_of

MAX_BYTES = 100_000_000
_DELIMITERS = ",;\t|"
# Given a free choice, a detector misreads short files.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp932")
# The line under the header of a Markdown table.
_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")

Row = tuple[int, list[str]]
Score = Callable[[list[str]], tuple[int, int]]


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    header_line: int
    header: list[str]
    # Each with the line that it starts on. Empty rows are left out.
    rows: list[Row]
    above_header: list[Row]
    is_markdown: bool = False
    # The code page that it seemed to be in, where it is not Unicode. A short file proves none.
    code_page: str | None = None


def read_delimited(path: Path, header_score: Score) -> Delimited:
    text, encoding = _read_text(path)
    has_rule = any(map(_RULE.fullmatch, text[:1_000_000].splitlines()))
    table = _markdown_table(text, path) if has_rule else None
    code_page = None if text.isascii() or encoding.lower().startswith("utf") else encoding
    return replace(table or _csv_table(text, path, header_score), code_page=code_page)


def _csv_table(text: str, path: Path, header_score: Score) -> Delimited:
    """The header is the early row that scores highest, under whichever delimiter."""
    best, best_score = None, (0, 0)
    for delimiter in _DELIMITERS:
        # A fault is reported below, if it is one under the right delimiter too.
        with suppress(DlmarksError):
            for line, cells in _rows(text[:100_000], delimiter, path):
                if (score := header_score(cells)) > best_score:
                    best, best_score = (delimiter, line), score
    if not best:
        raise DlmarksError(
            f"{path}:1: no header row was found",
            fix="save the sheet as CSV, with the columns device,framework,network,batch,ms",
        )
    rows = list(_rows(text, best[0], path))
    position = [line for line, _ in rows].index(best[1])
    return Delimited(best[0], *rows[position], rows[position + 1 :], rows[:position])


def several_tables(path: Path, lines: list[int]) -> DlmarksError:
    return DlmarksError(
        f"{path}:{lines[1]}: the file holds several tables, on lines {first_of(lines)}",
        fix="save each in a file of its own, or join them and add a column for what differs",
    )


def _markdown_table(text: str, path: Path) -> Delimited | None:
    """With the text that a reader sees in each cell: no emphasis, and no targets of links."""
    from markdown_it import MarkdownIt

    tables: list[list[Row]] = []
    is_in_cell = False
    for token in MarkdownIt().enable("table").parse(text):
        if token.type == "table_open":
            tables.append([])
        elif token.type == "tr_open" and token.map:
            tables[-1].append((token.map[0] + 1, []))
        elif is_in_cell:
            parts = (
                " " if part.type == "html_inline" else part.content for part in token.children or ()
            )
            tables[-1][-1][1].append(" ".join("".join(parts).split()))
        is_in_cell = token.type in ("th_open", "td_open")
    if tables[1:]:
        raise several_tables(path, [rows[0][0] for rows in tables])
    if not tables:
        return None
    header, *rows = tables[0]
    return Delimited("|", *header, [row for row in rows if any(row[1])], [], is_markdown=True)


def _read_text(path: Path) -> tuple[str, str]:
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
    return text, name or "ascii"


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
