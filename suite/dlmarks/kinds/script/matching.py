"""Matching metrics' patterns, in a process of its own: a pattern may never finish.

Usage: python -m dlmarks.kinds.script.matching FOLDER
"""

import json
import re
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import NoReturn

OUTPUT_FILE, PATTERNS_FILE, MATCHES_FILE = "output", "patterns.json", "matches.json"
MOST_NAMES = 10_000
# Of CPU time, so that a busy machine fails no pattern.
_PATTERN_S, _PATTERN_S_PER_MB = 3, 0.25

# Sequences that send the cursor to the start of a line, and then all others.
_TO_LINE_START = re.compile(r"\r\n?|\x1b\[[0-9;]*[AEFGH]")
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])|\x07")


def as_seen(text: str) -> str:
    """What a terminal would show, except that a line which is drawn again becomes a new line."""
    text = _ESCAPE.sub("", _TO_LINE_START.sub("\n", text))
    return "\n".join(map(_with_backspaces_applied, text.split("\n"))) if "\b" in text else text


def _with_backspaces_applied(line: str) -> str:
    lines: list[str] = []
    shown: list[str] = []
    for erased, written in re.findall(r"([\b]*)([^\b]+)", line.rstrip("\b")):
        if shown and len(erased) >= len(shown):
            lines.append("".join(shown))
        shown[max(len(shown) - len(erased), 0) :] = written
    return "\n".join([*lines, "".join(shown)])


def last_matches(name: str, pattern: str, text: str) -> dict[str, str]:
    """What stands for the number in the last match, for each name that the matches give."""
    found = {}
    for match in re.finditer(pattern, text, re.MULTILINE):
        groups = match.groupdict(default="")
        found[name.format_map(groups)] = groups.get("value", match[1]) or ""
        if len(found) > MOST_NAMES:
            raise ValueError(f"the metric '{name}' gives more than {MOST_NAMES:,} names")
    return found


def _give_up(number: int, frame: FrameType | None) -> NoReturn:
    raise TimeoutError


def main() -> None:
    folder, found = Path(sys.argv[1]), []
    raw = (folder / OUTPUT_FILE).read_bytes().decode(errors="replace")
    seen, limit_s = as_seen(raw), _PATTERN_S + _PATTERN_S_PER_MB * len(raw) / 1e6
    signal.signal(signal.SIGVTALRM, _give_up)
    for name, pattern in json.loads((folder / PATTERNS_FILE).read_bytes()):
        signal.setitimer(signal.ITIMER_VIRTUAL, limit_s)
        try:
            # A pattern may have been written to match the escape codes themselves.
            found.append(last_matches(name, pattern, seen) or last_matches(name, pattern, raw))
        except TimeoutError:
            sys.exit(
                f"the pattern of the metric '{name}' was still matching after {limit_s:.0f} s; "
                "avoid a repeat inside a repeat, such as (a+)+"
            )
        except ValueError as error:
            sys.exit(str(error))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    (folder / MATCHES_FILE).write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    main()
