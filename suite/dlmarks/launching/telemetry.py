"""Summing up what a GPU did while the steps were being timed."""

import statistics
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from dlmarks.hardware.sensors import Reading
from dlmarks.launching.gpu_watch import Watch
from dlmarks.results.records import Samples, Telemetry

Series = Sequence[tuple[float, float]]

_SUMMARIES: dict[str, Callable[[list[Any]], Any]] = {
    "utilisation": statistics.fmean,
    "memory_used": max,
    "sm_clock_mhz": statistics.median_low,
    "memory_clock_mhz": statistics.median_low,
    "temperature_c": max,
    "power_w": statistics.fmean,
    # An idle link slows down to save power, so the best seen is the one under load.
    "pcie_generation": max,
    "pcie_width": max,
}


def summarise(watch: Watch, timed: Samples) -> Telemetry | None:
    if not timed.window:
        return None
    start, end = timed.window
    within = [reading for reading in watch.readings if start <= reading.time <= end]
    if not within:
        return None
    summaries = {
        name: summary(values)
        for name, summary in _SUMMARIES.items()
        if (values := [value for _, value in _series(within, name)])
    }
    joules, method = _energy(watch.readings, start, end)
    return Telemetry(
        readings=len(within),
        **summaries,
        **asdict(watch.limits),
        energy_j=joules / timed.steps if joules else None,
        energy_method=method,
        throttle=throttle_shares(within),
        **_neighbours(watch, start, end),
    )


def joules_between(watch: Watch, start: float, end: float) -> float | None:
    return _energy(watch.readings, start, end)[0]


def _series(readings: Sequence[Reading], name: str) -> Series:
    return [(r.time, value) for r in readings if (value := getattr(r, name)) is not None]


def _energy(
    readings: Sequence[Reading], start: float, end: float
) -> tuple[float, str] | tuple[None, None]:
    counter = _series(readings, "energy_j")
    if counter and counter[0][0] <= start and end <= counter[-1][0]:
        joules = _value_at(counter, end) - _value_at(counter, start)
        if joules > 0:
            return joules, "counter"
    # Only readings from inside the window: the next one may see an idle GPU.
    power = [(time, watts) for time, watts in _series(readings, "power_w") if start <= time <= end]
    if not power:
        return None, None
    curve = [(start, power[0][1]), *power, (end, power[-1][1])]
    return sum((t2 - t1) * (w1 + w2) / 2 for (t1, w1), (t2, w2) in pairwise(curve)), "power"


def _value_at(series: Series, time: float) -> float:
    after = min(bisect([moment for moment, _ in series], time), len(series) - 1)
    (t1, first), (t2, second) = series[after - 1], series[after]
    return first + (second - first) * (time - t1) / (t2 - t1) if t2 > t1 else second


def throttle_shares(readings: Sequence[Reading]) -> dict[str, float] | None:
    known = [reading.throttle for reading in readings if reading.throttle is not None]
    counts = Counter(reason for reasons in known for reason in reasons)
    return {reason: counts[reason] / len(known) for reason in sorted(counts)} if known else None


def _neighbours(watch: Watch, start: float, end: float) -> dict[str, Any]:
    listings = [tenants for time, tenants in watch.tenants if start <= time <= end]
    if not listings:
        return {}
    displays = sorted({name for tenants in listings for name in tenants.displaying.values()})
    # NVML gives the host's process ids, which a container hides, so the worker is counted off.
    busiest = max((tenants.computing for tenants in listings), key=len)
    if not busiest:  # not even the worker shows
        return {"display_processes": displays}
    residents = watch.residents.computing if watch.residents else {}
    return {
        "other_processes": max(len(busiest) - 1, len(busiest.keys() & residents.keys())),
        "other_process_names": sorted({name for pid, name in busiest.items() if pid in residents}),
        "display_processes": displays,
    }
