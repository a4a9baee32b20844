"""A report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from dlmarks.report.analysis.model import Report
from dlmarks.report.views.contents import headline, report_tables
from dlmarks.report.views.findings import problems, trust
from dlmarks.report.views.standing import standing
from dlmarks.report.views.table import Entry, Table, printable

# Whatever could start markup, HTML, mathematics, a list or an automatic link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#$@]|^[-+=](?=.)|:(?=//)|(?<=www)\.|(?<=^\d)[.)](?= )")


def escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", printable(text))


def report_markdown(report: Report) -> str:
    title, *rest = headline(report)
    parts = [f"# {escaped(title)}", escaped(" ".join([*rest, *standing(report), *trust(report)]))]
    parts += map(table_markdown, report_tables(report))
    failures = (
        "; ".join([problem.title, *(f"{name}: {text}" for name, text in problem.facts.items())])
        for problem in problems(report)
    )
    credits = (f"{source.name}: {source.credit}" for source in report.sources if source.credit)
    parts += [
        list_markdown("Warnings", [*failures, *report.warnings]),
        list_markdown("Notes", report.notes),
        list_markdown("Sources", credits),
    ]
    return "\n\n".join(filter(None, parts))


def table_markdown(table: Table) -> str:
    rules = [":--"] * table.labels + ["--:"] * (len(table.headers) - table.labels)
    rows = [map(escaped, table.headers), rules, *(map(_entry, row.entries) for row in table.rows)]
    footnotes = (
        f"<sup>{n}</sup> {escaped(note)}" for n, note in enumerate(table.footnotes, start=1)
    )
    parts = [
        f"## {escaped(table.title)}",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        "<br>\n".join(filter(None, [escaped(" ".join(table.legend)), *footnotes])),
    ]
    return "\n\n".join(filter(None, parts))


def list_markdown(title: str, items: Iterable[str]) -> str:
    lines = "\n".join(f"- {escaped(item)}" for item in items)
    return f"## {title}\n\n{lines}" if lines else ""


def _entry(entry: Entry) -> str:
    text = f"**{escaped(entry.text)}**" if entry.is_best else escaped(entry.text)
    marks = f"<sup>{','.join(map(str, entry.marks))}</sup>" if entry.marks else ""
    details = "".join(f"<br><sub>{escaped(detail)}</sub>" for detail in entry.details)
    return text + marks + details
