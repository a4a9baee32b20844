"""CSV that a spreadsheet opens without running anything in it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r\n]")


def guarded(text: str) -> str:
    """A leading apostrophe makes a spreadsheet take a cell as text."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text[0] == "'" and _FORMULA.match(text) else text


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)
    # With CRLF as the terminator, the writer quotes a cell that holds either character.
    return text.getvalue().replace("\r\n", "\n").removesuffix("\n")


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    return guarded(value) if isinstance(value, str) else value
