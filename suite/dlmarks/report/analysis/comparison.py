"""Comparing two sets of results, case by case: did anything get slower?"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dlmarks.dimensions import all_but_threads
from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate, geometric_mean, ratio
from dlmarks.report.analysis.differences import EnvironmentChange, differences
from dlmarks.report.analysis.namesakes import with_one_name_each
from dlmarks.report.cells.cell import Cell, Source
from dlmarks.report.cells.extras import Metric
from dlmarks.report.sources.hints import NO_HINTS, Hints
from dlmarks.report.sources.loading import load_source

Verdict = Literal["slower", "faster", "unchanged", "unclear", "no interval", "no direction"]
Key = Callable[[Cell], Hashable]

# Cases match on the first key. Each later one is used only where several would still match, so a
# new driver may bring a new stack and the cases are compared all the same.
_KEYS: Sequence[Key] = (
    lambda c: (
        c.setting.device_key,
        c.software.framework,
        c.workload,
        all_but_threads(c.setting),
    ),
    lambda c: c.software.version,
    lambda c: c.software,
    lambda c: c.setting.runtime,
    lambda c: c.setting.model,
    lambda c: c.setting,
)


@dataclass(frozen=True)
class Change:
    old: Cell
    new: Cell
    # New time over old time.
    ratio: Estimate
    verdict: Verdict


@dataclass(frozen=True)
class MetricChange:
    """Something that a script printed on both sides."""

    old: Cell
    new: Cell
    before: Metric
    after: Metric
    # The new value over the old; None unless all values are above zero.
    ratio: Estimate | None
    verdict: Verdict


@dataclass(frozen=True)
class Comparison:
    old: Source
    new: Source
    threshold_percent: float
    changes: list[Change]
    overall: Estimate | None
    overall_verdict: Verdict | None
    environment: list[EnvironmentChange]
    newly_failing: list[Cell]
    newly_working: list[Cell]
    still_failing: list[Cell]
    only_old: list[Cell]
    only_new: list[Cell]
    metrics: list[MetricChange] = field(default_factory=list)
    # Those that the old side has and the new one lacks, with the new case.
    lost_metrics: list[tuple[Cell, Metric]] = field(default_factory=list)

    @property
    def judged(self) -> list[Change | MetricChange]:
        return [*self.changes, *self.metrics]

    @property
    def is_regression(self) -> bool:
        return "slower" in (self.overall_verdict, *(change.verdict for change in self.judged))


def compare(
    old: str | Path, new: str | Path, threshold_percent: float = 5, hints: Hints = NO_HINTS
) -> Comparison:
    """Each side is a run folder, a table file or `published:NAME`."""
    return compare_sources(load_source(old, hints), load_source(new, hints), threshold_percent)


def compare_sources(old: Source, new: Source, threshold_percent: float = 5) -> Comparison:
    if not 0 <= threshold_percent < float("inf"):
        raise DlmarksError(
            f"a threshold of {threshold_percent}% makes no sense", fix="give 0 or more"
        )
    old, new = with_one_name_each([old, new])
    matches = list(_matches(old.cells, new.cells, [_first_key(old, new), *_KEYS[1:]]))
    both = [(before, after) for before, after in matches if before and after]
    if not both and new.namesakes:
        raise DlmarksError(
            f"{old.name} and {new.name} have no case in common",
            cause=f"each has a different network named {', '.join(new.namesakes.values())}",
            fix="run the same network file on both sides; a run keeps its own in inputs/networks",
        )
    if not both:
        raise DlmarksError(
            f"{old.name} and {new.name} have no case in common",
            cause="cases match by device, framework, network, batch size, precision and mode",
            fix="run the same cases on both sides; to set different devices side by side, "
            "use `dlmarks report --baseline DEVICE`",
        )
    changes = []
    for before, after in both:
        if before.ms and after.ms and before.counts and after.counts:
            change = ratio(after.ms, before.ms)
            changes.append(Change(before, after, change, judge(change, threshold_percent)))
    metrics, lost_metrics = [], []
    for before, after in (pair for pair in both if pair[0].is_sound and pair[1].is_sound):
        printed = {(metric.name, metric.unit): metric for metric in after.metrics}
        for metric in before.metrics:
            if later := printed.get((metric.name, metric.unit)):
                outcome = _judge_metric(metric, later, threshold_percent)
                metrics.append(MetricChange(before, after, metric, later, *outcome))
            elif new.manifest:  # a table holds no metrics
                lost_metrics.append((after, metric))
    overall = geometric_mean([change.ratio for change in changes]) if changes else None
    return Comparison(
        old,
        new,
        threshold_percent,
        changes,
        overall,
        judge(overall, threshold_percent) if overall else None,
        differences(both),
        newly_failing=[after for before, after in both if before.is_sound and not after.is_sound],
        newly_working=[after for before, after in both if after.is_sound and not before.is_sound],
        still_failing=[after for before, after in both if not (before.is_sound or after.is_sound)],
        only_old=[before for before, after in matches if before and not after],
        only_new=[after for before, after in matches if after and not before],
        metrics=metrics,
        lost_metrics=lost_metrics,
    )


def judge(change: Estimate, threshold_percent: float) -> Verdict:
    low, high, limit = change.low, change.high, 1 + threshold_percent / 100
    if low is None or high is None:
        return "no interval"
    if low > limit:
        return "slower"
    if high < 1 / limit:
        return "faster"
    return "unchanged" if 1 / limit <= low and high <= limit else "unclear"


def _judge_metric(
    old: Metric, new: Metric, threshold_percent: float
) -> tuple[Estimate | None, Verdict]:
    """A change for the worse is `slower`, whichever way that is."""
    sides = [old.values, new.values]
    has_ratio = min(old.lowest, new.lowest) > 0
    if not has_ratio:
        # Then the difference is judged, as a share of the largest value.
        largest = max(map(abs, (*old.values, *new.values))) or 1
        sides = [tuple(math.exp(value / largest) for value in side) for side in sides]
    before, after = map(Estimate.of_processes, sides)
    change, better = ratio(after, before), new.better or old.better
    cost = ratio(before, after) if better == "higher" else change
    return change if has_ratio else None, judge(
        cost, threshold_percent
    ) if better else "no direction"


def varying_fields(sources: Sequence[Source], names: Sequence[str]) -> list[str]:
    """Those that take several values within one source."""
    return [
        name
        for name in names
        if any(len({getattr(cell.setting, name) for cell in s.cells} - {None}) > 1 for s in sources)
    ]


def _first_key(old: Source, new: Source) -> Key:
    """One host may be set against another, but within a fleet each only against itself."""
    names = varying_fields((old, new), ("host", "card", "label", "threads"))
    # Where a case of a spread run landed is chance.
    is_pooled = any(cell.setting.pool for source in (old, new) for cell in source.cells[:1])
    names = [name for name in names if not (is_pooled and name == "host")]
    return lambda cell: (_KEYS[0](cell), *(getattr(cell.setting, name) for name in names))


def _matches(
    old: Sequence[Cell], new: Sequence[Cell], keys: Sequence[Key]
) -> Iterator[tuple[Cell | None, Cell | None]]:
    groups: dict[Hashable, tuple[list[Cell], list[Cell]]] = defaultdict(lambda: ([], []))
    for side, cells in enumerate((old, new)):
        for cell in cells:
            groups[keys[0](cell)][side].append(cell)
    for before, after in groups.values():
        if len(before) == len(after) == 1:
            yield before[0], after[0]
        elif before and after and keys[1:]:
            yield from _matches(before, after, keys[1:])
        else:
            yield from ((cell, None) for cell in before)
            yield from ((None, cell) for cell in after)
