"""A report as LaTeX tables, to be included in a document that loads booktabs."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.fitting import Measure, fitted
from dlmarks.report.views.contents import whole_tables
from dlmarks.report.views.findings import problems
from dlmarks.report.views.table import Entry, Row, Table, printable

# The characters in a line of the standard classes, and the lines kept on one page.
_WIDTH, _LINES = 76, 36
_MEASURE = Measure(
    lambda entry: max(map(len, (entry.text + " " * len(entry.marks), *entry.details))),
    between_columns=2,
)
# Lets a caption stand outside a float, with no further package.
_AS_A_TABLE = r"\expandafter\def\csname @captype\endcsname{table}"
_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # After \\ or a rule, these would be read as an argument.
        **{character: f"{{{character}}}" for character in "[]*("},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': "''",
        "±": r"$\pm$",
    }
)


def escaped(text: str) -> str:
    return printable(text).translate(_ESCAPES).replace(" {(}", " (")


def report_latex(report: Report) -> str:
    parts = [r"% Needs \usepackage{booktabs}."]
    for table in whole_tables(report):
        parts += (_table(piece, widths) for piece, widths in fitted(table, _WIDTH, _MEASURE))
    remarks = [
        *(problem.title for problem in problems(report)),
        *report.warnings,
        *report.notes,
        *(f"Source of {s.name}: {s.credit}" for s in report.sources if s.credit),
    ]
    if remarks:
        items = (rf"  \item {escaped(remark)}" for remark in remarks)
        parts.append("\n".join([r"\begin{itemize}\raggedright", *items, r"\end{itemize}"]))
    return "\n\n".join(parts)


def _table(table: Table, widths: list[int]) -> str:
    """In blocks between which a page may break. As floats, many tables would stop LaTeX."""
    headers = Row(list(map(Entry, table.headers)))
    alignment = "l" * table.labels + "r" * (len(table.headers) - table.labels)
    notes = [*map(escaped, table.legend)]
    notes += [f"$^{{{n}}}${escaped(note)}" for n, note in enumerate(table.footnotes, start=1)]
    caption = rf"  {_AS_A_TABLE}\caption{{{escaped(table.title)}}}"
    lines = [r"\begingroup\footnotesize\setlength{\tabcolsep}{4pt}"]
    for number, body in enumerate(_blocks(table, widths)):
        lines += [
            r"\par\bigskip\noindent\begin{minipage}{\linewidth}\centering",
            *([] if number else [caption + r"\smallskip"]),
            rf"  \begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
            r"    \toprule",
            *_lines(headers, widths),
            r"    \midrule",
            *body,
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{minipage}",
        ]
    if notes:
        lines.append(rf"\par\nopagebreak\smallskip\noindent\raggedright {' '.join(notes)}")
    return "\n".join([*lines, r"\par\endgroup"])


def _blocks(table: Table, widths: list[int]) -> Iterator[list[str]]:
    block: list[str] = []
    first_summary = table.first_summary
    for row in table.rows:
        lines = _lines(row, widths)
        if block and len(block) + len(lines) > _LINES:
            yield block
            block = []
        block += [r"    \midrule", *lines] if block and row is first_summary else lines
    yield block


def _lines(row: Row, widths: list[int]) -> list[str]:
    columns = []
    for entry, width in zip(row.entries, widths, strict=True):
        *first, last = textwrap.wrap(entry.text, width or 1, break_on_hyphens=False) or [""]
        details = (rf"{{\scriptsize {escaped(detail)}}}" for detail in entry.details)
        columns.append([*map(escaped, first), _entry(replace(entry, text=last)), *details])
    return ["    " + " & ".join(cells) + r" \\" for cells in zip_longest(*columns, fillvalue="")]


def _entry(entry: Entry) -> str:
    text = rf"\textbf{{{escaped(entry.text)}}}" if entry.is_best else escaped(entry.text)
    return text + (f"$^{{{','.join(map(str, entry.marks))}}}$" if entry.marks else "")
