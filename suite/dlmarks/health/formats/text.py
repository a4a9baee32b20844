"""Verdicts for the terminal. What matters most comes last, where the eye is."""

from collections.abc import Iterator, Sequence

from dlmarks.health.formats.drain import drain_commands
from dlmarks.health.formats.summary import criteria, grid, headline, problems, tally
from dlmarks.health.judging.verdicts import Assessment
from dlmarks.progress import count_of
from dlmarks.report.formats.text import lines_text, table_text, terminal_width
from dlmarks.report.views.table import Entry, Row, Table

_MOST_NODES, _MOST_PROBLEMS = 24, 40
_INDENT = " " * 9


def as_text(assessment: Assessment) -> str:
    parts = [_criteria(assessment)]
    if len(assessment.by_host) > 1:
        parts.append(_grid(assessment))
    parts.append("\n".join(_problems(assessment)))
    verdict = f"{assessment.outcome}: {headline(assessment)}. {tally(assessment)}."
    parts.append(lines_text([verdict], terminal_width()))
    if commands := drain_commands(assessment):
        parts.append("\n".join(["To drain the failed nodes, an administrator can run:", *commands]))
    return "\n\n".join(filter(None, parts))


def _table(rows: Sequence[Sequence[str]], headers: Sequence[str], labels: int) -> str:
    table = Table("", list(headers), [Row(list(map(Entry, row))) for row in rows], labels)
    return table_text(table, width=terminal_width())


def _criteria(assessment: Assessment) -> str:
    rows = [
        [
            each.outcome or "-",
            each.check,
            f"{each.title} ({each.model})" if each.model else each.title,
            each.found or each.note,
            f"{each.limit} ({each.source})" if each.limit else "",
        ]
        for each in criteria(assessment)
    ]
    if not rows:
        return ""
    legend = "\n\nA line with - is a reading for which there is no limit."
    table = _table(rows, ["", "check", "measure", "found", "limit"], labels=5)
    return table + (legend if any(row[0] == "-" for row in rows) else "")


def _grid(assessment: Assessment) -> str:
    rows = grid(assessment)
    shown = rows if len(rows) <= _MOST_NODES else [row for row in rows if row[1] != "PASS"]
    cells = [[host, *(outcome or "-" for outcome in own.values())] for host, _, own in shown]
    table = _table(cells, ["node", *assessment.run.order.options.checks], labels=1) if cells else ""
    hidden = len(rows) - len(shown)
    return table + (f"\n{count_of(hidden, 'other node')} passed." if cells and hidden else "")


def _problems(assessment: Assessment) -> Iterator[str]:
    told = problems(assessment)
    for place, title, found in told[:_MOST_PROBLEMS]:
        serial = f" (serial {found.subject.serial})" if found.subject.serial else ""
        lines = [f"{found.outcome:8} {place}{serial}: {title}"]
        lines += [_INDENT + text for text in (found.details, found.advice) if text]
        yield lines_text(lines, terminal_width(), _INDENT)
    if len(told) > _MOST_PROBLEMS:
        yield f"The page and --format json have the other {len(told) - _MOST_PROBLEMS}."
