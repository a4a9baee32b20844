"""From all that a script prints to its metrics."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from dlmarks.catalog import script
from dlmarks.kinds.script import matching
from dlmarks.processes import Command, Output, run_captured
from dlmarks.program import isolated_command
from dlmarks.progress import format_bytes
from dlmarks.worker.messages import Metric

MOST_BYTES = 256_000_000
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class SpooledOutput(Output):
    """The log keeps only the ends of a flood, and a metric may lie between them."""

    def __init__(self, spool: BinaryIO) -> None:
        super().__init__()
        self._spool = spool
        self.size = 0

    def write(self, data: bytes) -> None:
        super().write(data)
        self.size += len(data)
        if self.size <= MOST_BYTES:
            self._spool.write(data)


def read_metrics(wanted: Sequence[script.Metric], folder: Path, size: int) -> list[Metric]:
    """From the output that is spooled in `folder`. Raises ValueError with the case's reason."""
    if size > MOST_BYTES:
        raise ValueError(f"it printed more than the limit of {format_bytes(MOST_BYTES)}")
    patterns = [(metric.name, metric.pattern) for metric in wanted]
    (folder / matching.PATTERNS_FILE).write_text(json.dumps(patterns), encoding="utf-8")
    said = Output()
    if not run_captured(Command([*isolated_command(matching.__name__), folder]), said).ok:
        raise ValueError(said.last_lines() or "the process that read its metrics was killed")
    found: dict[str, Metric] = {}
    matches = json.loads((folder / matching.MATCHES_FILE).read_bytes())
    for metric, texts in zip(wanted, matches, strict=True):
        if not texts:
            raise ValueError(f"its output has nothing for the metric '{metric.name}'")
        for name, text in texts.items():
            value = _number(text, metric.name)
            found[name] = Metric(name=name, value=value, unit=metric.unit, better=metric.better)
    return list(found.values())


def _number(text: str, name: str) -> float:
    try:
        value = float(text.replace(",", "") if _GROUPED.fullmatch(text.strip()) else text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{text[:40]!r} is not a number, in the metric '{name}'")
    return value
