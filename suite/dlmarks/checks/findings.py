"""The outcome of one check, and plain text of several that survives being pasted into a ticket."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dlmarks.errors import DlmarksError
from dlmarks.report.views.table import printable

Level = Literal["ok", "note", "warn", "fail", "untested"]
_WIDTH = 100
_IN_SUMMARY: dict[Level, str] = {
    "ok": "fine",
    "note": "to note",
    "warn": "to look at",
    "fail": "failed",
    "untested": "not tested",
}


@dataclass(frozen=True)
class Finding:
    topic: str
    level: Level
    seen: str
    fix: str | None = None
    cause: str | None = None

    @classmethod
    def of_error(cls, topic: str, level: Level, error: DlmarksError) -> "Finding":
        return cls(topic, level, error.seen, error.fix, error.cause)


def findings_text(heading: Mapping[str, str], findings: Sequence[Finding]) -> str:
    facts = [printable(f"{name}: {value}") for name, value in heading.items()]
    widths = [max(len(getattr(f, name)) for f in findings) + 2 for name in ("level", "topic")]
    lines = [line for finding in findings for line in _lines(finding, *widths)]
    levels = Counter(finding.level for finding in findings)
    summary = ", ".join(
        f"{levels[key]} {words}" for key, words in _IN_SUMMARY.items() if levels[key]
    )
    return "\n".join([*facts, "", *lines, "", f"{summary}."])


def _lines(finding: Finding, level_width: int, topic_width: int) -> Iterator[str]:
    level = finding.level.upper() if finding.level in ("warn", "fail") else finding.level
    start = f"{level:{level_width}}{finding.topic:{topic_width}}"
    margin = " " * len(start)
    parts = {start: finding.seen, f"{margin}cause: ": finding.cause, f"{margin}fix: ": finding.fix}
    for prefix, text in parts.items():
        # Commands and paths stay whole, so that they can be copied.
        yield from textwrap.wrap(
            printable(text or ""),
            _WIDTH,
            initial_indent=prefix,
            subsequent_indent=f"{margin}  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
