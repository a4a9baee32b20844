"""Errors that users see: what happened, the likely cause, the fix and the log."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")


def printable(text: str) -> str:
    """Labels come from files. They may not break a line or send commands to a terminal."""
    return text if text.isprintable() else _CONTROLS.sub(" ", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class DlmarksError(Exception):
    """Bad input or an impossible request."""

    def __init__(
        self,
        seen: str,
        *,
        cause: str | None = None,
        fix: str | None = None,
        log: Path | None = None,
    ) -> None:
        super().__init__(seen)
        self.seen = seen
        self.cause = cause
        self.fix = fix
        self.log = log

    def __str__(self) -> str:
        details = {"cause": self.cause, "fix": self.fix, "log": self.log}
        lines = [
            f"  {label}: {text}".replace("\n", "\n    ") for label, text in details.items() if text
        ]
        return printable_lines("\n".join([self.seen, *lines]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Names the nearest known name, or all of them when none is near."""
    choices = list(dict.fromkeys(known))
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(choices)}"


def unknown_name(kind: str, name: str, known: Iterable[str]) -> DlmarksError:
    return DlmarksError(f"unknown {kind} '{name}'", fix=suggestion(name, known))
