"""Verdicts for the terminal. What matters most comes last, where the eye is."""

import textwrap
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from dlmarks.errors import printable
from dlmarks.health.formats.drain import drain_commands
from dlmarks.health.formats.summary import criteria, grid, headline, tally
from dlmarks.health.judging.verdicts import Assessment
from dlmarks.progress import count_of

_MOST_NODES, _MOST_PROBLEMS = 24, 40
_WIDTH = 100


def as_text(assessment: Assessment) -> str:
    parts = [_criteria(assessment)]
    if len(assessment.by_host) > 1:
        parts.append(_grid(assessment))
    parts.append("\n".join(_problems(assessment)))
    parts.append(printable(f"{assessment.outcome}: {headline(assessment)}. {tally(assessment)}."))
    if commands := drain_commands(assessment):
        parts.append("\n".join(["To drain the failed nodes, an administrator can run:", *commands]))
    return "\n\n".join(filter(None, parts))


def _table(rows: Sequence[Sequence[str]], headers: Sequence[str]) -> str:
    safe = [[printable(text) for text in row] for row in rows]
    return tabulate(safe, headers, disable_numparse=True)


def _criteria(assessment: Assessment) -> str:
    rows = [
        [
            each.outcome or "-",
            each.check,
            f"{each.title} ({each.model})" if each.model else each.title,
            each.found or textwrap.shorten(each.note, 60, placeholder="..."),
            f"{each.limit}: {each.source}" if each.limit else "",
        ]
        for each in criteria(assessment)
    ]
    if not rows:
        return ""
    legend = "\n\nA line with - is a reading that nothing could be held against."
    table = _table(rows, ["", "check", "measure", "found", "limit"])
    return table + (legend if any(row[0] == "-" for row in rows) else "")


def _grid(assessment: Assessment) -> str:
    rows = grid(assessment)
    shown = rows if len(rows) <= _MOST_NODES else [row for row in rows if row[1] != "PASS"]
    cells = [[host, *(outcome or "-" for outcome in own.values())] for host, _, own in shown]
    table = _table(cells, ["node", *assessment.run.order.options.checks]) if cells else ""
    hidden = len(rows) - len(shown)
    return table + (f"\n{count_of(hidden, 'other node')} passed." if cells and hidden else "")


def _problems(assessment: Assessment) -> Iterator[str]:
    problems = assessment.problems
    for found in problems[:_MOST_PROBLEMS]:
        subject = found.subject
        serial = f" (serial {subject.serial})" if subject.serial else ""
        yield printable(
            f"{found.outcome:8} {subject.host} {subject.name}{serial}, {found.measure.check}"
        )
        for text in (found.reason, found.advice or ""):
            lines = textwrap.wrap(
                printable(text), _WIDTH - 9, break_long_words=False, break_on_hyphens=False
            )
            yield from (f"{'':9}{line}" for line in lines)
    if len(problems) > _MOST_PROBLEMS:
        yield f"The page and --format json have the other {len(problems) - _MOST_PROBLEMS}."
