"""Hosts or GPUs that ran the same work: their ranking, and which of them stand out."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dlmarks.progress import count_of
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import Cell, Setting, Software, Workload

OUTLIER_Z = 3.5
# With fewer, the median and the spread say too little.
LEAST_FOR_OUTLIERS = 5
# They make the median and the mean absolute deviation comparable with a standard deviation.
_MAD_SCALE, _MEAN_DEVIATION_SCALE = 1.4826, 1.2533
_LOWER_CLOCK = 0.97

Case = tuple[Workload, Software]


@dataclass(frozen=True)
class Standing:
    grid: Grid
    # Its speed in each case, where the fleet's median is 1, and their geometric mean.
    speeds: dict[Case, float]
    score: float | None
    z: float | None
    differences: tuple[str, ...]

    @property
    def is_outlier(self) -> bool:
        return self.z is not None and self.z < -OUTLIER_Z


@dataclass(frozen=True)
class Fleet:
    setting: Setting
    medians_ms: dict[Case, float]
    # Slowest first, and before them those with no time at all.
    standings: list[Standing]


def unit_name(setting: Setting) -> str:
    return " ".join(filter(None, [setting.host, setting.card]))


def fleets_of(grids: Iterable[Grid]) -> list[Fleet]:
    """A fleet's members may differ in just what a fleet check is meant to find."""
    varying: dict[str, Any] = dict.fromkeys(
        ("host", "card", "driver", "model", "cores", "node_cores", "source", "runtime")
    )
    groups: dict[Setting, list[Grid]] = defaultdict(list)
    for grid in grids:
        if grid.setting.host and not grid.setting.pool:
            groups[replace(grid.setting, **varying)].append(grid)
    fleets = (
        _fleet(setting, group)
        for setting, group in groups.items()
        if 1 < len(group) == len({unit_name(grid.setting) for grid in group})
    )
    return [fleet for fleet in fleets if fleet.medians_ms]


def _fleet(setting: Setting, grids: Sequence[Grid]) -> Fleet:
    times = [_times(grid) for grid in grids]
    by_case: dict[Case, list[float]] = defaultdict(list)
    for case, ms in (entry for own in times for entry in own.items()):
        by_case[case].append(ms)
    medians = {case: statistics.median(found) for case, found in by_case.items() if found[1:]}
    speeds = [{c: medians[c] / ms for c, ms in own.items() if c in medians} for own in times]
    scores = [statistics.geometric_mean(own.values()) if own else None for own in speeds]
    facts = [_facts(grid) for grid in grids]
    usual = {name: _usual([own[name] for own in facts]) for name in facts[0]}
    standings = [
        Standing(
            grid, own, score, z, tuple(_differences(grid, known, usual, len(medians) - len(own)))
        )
        for grid, own, score, z, known in zip(
            grids, speeds, scores, _robust_z(scores), facts, strict=True
        )
    ]
    return Fleet(setting, medians, sorted(standings, key=lambda standing: standing.score or 0))


def _times(grid: Grid) -> dict[Case, float]:
    return {(c.workload, c.software): c.ms.value for c in grid.cells if c.ms and c.counts}


def _robust_z(scores: Sequence[float | None]) -> list[float | None]:
    logs = [math.log(score) for score in scores if score]
    if len(logs) < LEAST_FOR_OUTLIERS:
        return [None] * len(scores)
    middle = statistics.median(logs)
    deviations = [abs(log - middle) for log in logs]
    # Where most are exactly alike, as rounded times can be, the median deviation is zero.
    spread = _MAD_SCALE * statistics.median(deviations)
    spread = spread if spread > 1e-12 else _MEAN_DEVIATION_SCALE * statistics.fmean(deviations)
    return [(math.log(s) - middle) / max(spread, 1e-12) if s else None for s in scores]


def least_reading(cells: Iterable[Cell], name: str) -> int | None:
    return min(
        (v for cell in cells if (v := getattr(cell.readings, name)) is not None), default=None
    )


def _facts(grid: Grid) -> dict[str, Any]:
    cells = list(grid.cells)
    clocks = [cell.readings.sm_clock_mhz for cell in cells if cell.readings.sm_clock_mhz]
    return {
        "model": grid.setting.model,
        "cores": grid.setting.cores,
        "driver": grid.setting.driver,
        "runtime": grid.setting.runtime,
        "PCIe generation": least_reading(cells, "pcie_generation"),
        "PCIe width": least_reading(cells, "pcie_width"),
        "clock": statistics.median_low(clocks) if clocks else None,
    }


def _usual(values: Sequence[Hashable]) -> Any:
    known = [value for value in values if value is not None]
    if known and all(isinstance(value, int) for value in known):
        return statistics.median_high(known)  # type: ignore[type-var]
    return Counter(known).most_common(1)[0][0] if known else None


def _differences(
    grid: Grid, own: dict[str, Any], usual: dict[str, Any], lacking: int
) -> Iterator[str]:
    for name, value in own.items():
        if name == "clock":
            if value and value < _LOWER_CLOCK * usual[name]:
                yield f"clock {value} MHz, not {usual[name]}"
        elif value is not None and value != usual[name]:
            yield f"{name} {value}, not {usual[name]}"
    yield from dict.fromkeys(word for cell in grid.cells for word in cell.disturbances)
    if errors := max(cell.readings.ecc_errors or 0 for cell in grid.cells):
        yield count_of(errors, "ECC error")
    if lacking:
        yield f"no time in {count_of(lacking, 'case')}"
