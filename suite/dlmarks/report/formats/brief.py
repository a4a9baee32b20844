"""What a terminal shows by default: the main table, the answer, and what needs attention."""

import shlex
from collections import Counter
from pathlib import Path

from dlmarks.progress import count_of
from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.text import credits_of, lines_text, problem_text, table_text
from dlmarks.report.views.contents import headline, main_tables, whole_tables
from dlmarks.report.views.findings import problems
from dlmarks.report.views.standing import standing
from dlmarks.results.records import FAILURES

_MOST_PROBLEMS, _MOST_WARNINGS = 3, 6


def brief_text(report: Report, width: int) -> str:
    """The answer comes first."""
    last = ["Add --details for every table and note."]
    parts = [_answer(report, width), *_tables(report, width), *_problems(report, width)]
    return _joined([*parts, lines_text([*_remarks(report), *last], width)])


def run_text(report: Report, width: int, page: Path, *, details: bool = False) -> str:
    """The answer comes last, where a long run leaves the eye."""
    if details:
        parts = [table_text(table, width=width) for table in whole_tables(report)]
        parts += [problem_text(problem, width) for problem in problems(report)]
        parts.append(lines_text((f"Note: {note}" for note in report.notes), width))
    else:
        parts = [*_tables(report, width), *_problems(report, width)]
    attention = [*_failures(report), *_remarks(report, every_warning=details)]
    ending = [lines_text(attention or ["Nothing needs your attention."], width)]
    ending.append(lines_text([f"The page, with figures: {shlex.quote(str(page))}"], width))
    if not details:
        command = shlex.join(["dlmarks", "report", str(page.parent), "--details"])
        ending.append(lines_text([f"Every table: {command}"], width))
    return _joined([*parts, "\n".join([_answer(report, width), *ending])])


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))


def _answer(report: Report, width: int) -> str:
    return lines_text([*headline(report), *standing(report)], width)


def _tables(report: Report, width: int) -> list[str]:
    return [table_text(table, brief=True, width=width) for table in main_tables(report)]


def _problems(report: Report, width: int) -> list[str]:
    """Those that fail the run come first."""
    found = sorted(problems(report.focus), key=lambda p: not p.title.startswith(FAILURES))
    texts = [problem_text(problem, width) for problem in found[:_MOST_PROBLEMS]]
    hidden = len(found) - _MOST_PROBLEMS
    return texts + [f"--details tells of {hidden} more that gave no result."] * (hidden > 0)


def _failures(report: Report) -> list[str]:
    unsound = (c for c in report.cells if not c.is_sound and c.status != "unsupported")
    statuses = Counter(cell.status for cell in unsound)
    if not statuses:
        return []
    listed = ", ".join(f"{number} {status}" for status, number in statuses.items())
    total = count_of(len(report.cells), "case")
    return [f"No verified time in {statuses.total()} of {total} ({listed}); see above."]


def _remarks(report: Report, *, every_warning: bool = False) -> list[str]:
    """What is only good to know of a run or a published table waits for --details."""
    known = (s for s in report.sources if s.manifest or s.credit or s.is_listed)
    waiting = {note for source in known for note in source.notes}
    warnings = report.focus.warnings
    shown = warnings if every_warning else warnings[:_MOST_WARNINGS]
    hidden = len(warnings) - len(shown)
    return [
        *(f"Warning: {warning}" for warning in shown),
        *[f"--details has {count_of(hidden, 'more warning')}."] * bool(hidden),
        *(f"Note: {note}" for note in report.notes if note not in waiting),
        *credits_of(report),
    ]
