"""A report as LaTeX tables, to be included in a document that loads booktabs."""

from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.text import detail_lines
from dlmarks.report.views.contents import report_tables
from dlmarks.report.views.findings import problems
from dlmarks.report.views.table import Entry, Table, printable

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
    parts = [r"% Needs \usepackage{booktabs}.", *map(_table, report_tables(report))]
    remarks = [
        *(problem.title for problem in problems(report)),
        *report.warnings,
        *report.notes,
        *(f"Source of {s.name}: {s.credit}" for s in report.sources if s.credit),
    ]
    if remarks:
        items = (rf"  \item {escaped(remark)}" for remark in remarks)
        parts.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
    return "\n\n".join(parts)


def _table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return "    " + " & ".join(cells) + r" \\"

    body, first_summary = [], table.first_summary
    for row in table.rows:
        body += [r"    \midrule"] if row is first_summary else []
        body.append(line(list(map(_entry, row.entries))))
        body += [
            line([rf"{{\scriptsize {escaped(detail)}}}" if detail else "" for detail in details])
            for details in detail_lines(row)
        ]
    notes = [*map(escaped, table.legend)]
    notes += [f"$^{{{n}}}${escaped(note)}" for n, note in enumerate(table.footnotes, start=1)]
    alignment = "l" * table.labels + "r" * (len(table.headers) - table.labels)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"  \centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"  \caption{{{escaped(table.title)}}}",
            rf"  \begin{{tabular}}{{{alignment}}}",
            r"    \toprule",
            line(list(map(escaped, table.headers))),
            r"    \midrule",
            *body,
            r"    \bottomrule",
            r"  \end{tabular}",
            rf"  \par\smallskip {' '.join(notes)}",
            r"\end{table}",
        ]
    )


def _entry(entry: Entry) -> str:
    text = rf"\textbf{{{escaped(entry.text)}}}" if entry.is_best else escaped(entry.text)
    return text + (f"$^{{{','.join(map(str, entry.marks))}}}$" if entry.marks else "")
