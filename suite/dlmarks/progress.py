"""Progress on standard error: a live bar on a terminal, plain lines in a batch log."""

import math
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from dlmarks.errors import printable_lines


def format_bytes(size: float) -> str:
    if 0 < size < 5e5:
        return f"{math.ceil(size / 1e3)} kB"
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def count_of(number: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"


def first_of(items: Sequence[object], limit: int = 8) -> str:
    return ", ".join(map(str, items[:limit])) + (", ..." if len(items) > limit else "")


def _fitted(text: str) -> str:
    """Broken between words, so that a path or a flag can be copied."""
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    lines = []
    for line in text.split("\n"):
        wrapper.subsequent_indent = "    " * line.startswith(" ")
        lines.append(wrapper.fill(line))
    return "\n".join(lines)


class Task:
    """Work of a known size, in any unit that is roughly proportional to time."""

    def __init__(
        self, total: float, bar: bars.Progress | None, title: str, limit_s: float = math.inf
    ) -> None:
        self._total = total
        self._limit_s = limit_s
        self._done = 0.0
        self._started = time.monotonic()
        self._bar = bar
        self._id = bars.TaskID(0)
        if bar:
            self._id = bar.add_task(title, total=total or None, estimate="")

    def describe(self, text: str) -> None:
        if self._bar:
            self._bar.update(self._id, description=text)

    def advance(self, amount: float) -> None:
        self._done += amount
        self._refresh()

    def drop(self, amount: float) -> None:
        """Takes work that will not be done out of the estimate."""
        self._total -= amount
        self._refresh()

    def estimate(self) -> str:
        left = self._total - self._done
        if not self._done or left <= 1e-9 * self._total:
            return ""
        spent_s = time.monotonic() - self._started
        seconds = min(spent_s * left / self._done, max(self._limit_s - spent_s, 0))
        return f"about {format_duration(seconds)} left"

    def close(self) -> None:
        if self._bar:
            self._bar.remove_task(self._id)

    def _refresh(self) -> None:
        if self._bar:
            self._bar.update(
                self._id, completed=self._done, total=self._total, estimate=self.estimate()
            )


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._is_live = sys.stderr.isatty() and self._console.is_interactive
        self._bar: bars.Progress | None = None

    def notice(self, text: str) -> None:
        # A closed terminal or a full log disk must not cost the measurements.
        with suppress(OSError):
            text = printable_lines(text)
            if self._is_live:
                self._console.print(_fitted(text), soft_wrap=True)
            else:
                print(text, file=sys.stderr, flush=True)

    def finished_step(self, task: Task, text: str) -> None:
        """A lasting line. A log has no bar, so there the line carries the estimate."""
        estimate = "" if self._is_live else task.estimate()
        whole = f"{text} ({estimate})" if estimate else text
        self.notice(
            whole if _fitted(whole) == whole else _fitted(f"{text}\n    {estimate}".rstrip())
        )

    @contextmanager
    def task(self, title: str, total: float = 0, limit_s: float = math.inf) -> Iterator[Task]:
        self.notice(title)
        with self._live_bar() as bar:
            task = Task(total, bar, title, limit_s)
            try:
                yield task
            finally:
                task.close()

    @contextmanager
    def _live_bar(self) -> Iterator[bars.Progress | None]:
        if self._bar or not self._is_live:
            yield self._bar
            return
        self._bar = bars.Progress(
            bars.TextColumn(
                "{task.description}",
                markup=False,
                table_column=Column(no_wrap=True, overflow="ellipsis", ratio=1),
            ),
            bars.BarColumn(bar_width=16),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[estimate]}"),
            console=self._console,
            transient=True,
            expand=True,
            # Drawing competes with the worker for a core, so it is kept rare.
            refresh_per_second=1,
        )
        try:
            with self._bar:
                yield self._bar
        finally:
            self._bar = None


def significant(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, and never an exponent."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    decimals = max(0, digits - 1 - exponent) if value else 0
    return f"{value:.{decimals}f}"
