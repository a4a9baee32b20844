"""How fast a cell's device could go, and what was seen to hold it back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dlmarks.catalog.expected import share_that_power_allows
from dlmarks.report.cells.conditions import is_limit_lowered, link_faults, throttled_share
from dlmarks.results.records import Record, Telemetry

# The likeliest to explain a slow device come first.
Cause = Literal["another process", "power limit", "heat", "slowdown", "busy CPU", "link"]


class Hindrance(NamedTuple):
    cause: Cause
    # It names no process, so that it can be shared.
    seen: str


@dataclass(frozen=True)
class Pace:
    # The ceilings that its own process measured, however disturbed.
    tflops: float | None = None
    gb_per_s: float | None = None
    # Of its highest clock, where it ran at its stock power limit.
    clock_share: float = 1
    hindrances: tuple[Hindrance, ...] = ()


NO_PACE = Pace()


def pace_of(records: Sequence[Record]) -> Pace:
    readings = [record.telemetry for record in records if record.telemetry]
    seen = dict(hindrance for found in readings for hindrance in _hindrances(found))
    if any(record.disturbance for record in records):
        seen["busy CPU"] = "other processes were using its CPU cores"
    if faults := link_faults(records):
        seen["link"] = f"its link ran at {' and '.join(faults)}"
    ceilings = next((record.ceilings for record in records if record.ceilings), None)
    return Pace(
        ceilings.tflops if ceilings else None,
        ceilings.gb_per_s if ceilings else None,
        min(map(_clock_share, readings), default=1),
        tuple(Hindrance(*pair) for pair in seen.items()),
    )


def _hindrances(found: Telemetry) -> Iterator[Hindrance]:
    if found.other_processes:
        yield Hindrance("another process", "another process was computing on the GPU")
    if is_limit_lowered(found) and throttled_share(found, "power-cap"):
        limits = f"{found.power_limit_w:.0f} W (stock is {found.default_power_limit_w:.0f} W)"
        yield Hindrance("power limit", f"it ran against a power limit of {limits}")
    elif share := throttled_share(found, "power-brake"):
        yield Hindrance("power limit", f"its power supply braked it {share:.0%} of the time")
    if share := throttled_share(found, "software-thermal", "hardware-thermal"):
        hottest = f", at up to {found.temperature_c} °C" if found.temperature_c else ""
        yield Hindrance("heat", f"heat held its clock down {share:.0%} of the time{hottest}")
    if share := throttled_share(found, "hardware-slowdown"):
        yield Hindrance("slowdown", f"heat or its power supply slowed it {share:.0%} of the time")


def _clock_share(found: Telemetry) -> float:
    is_capped = throttled_share(found, "power-cap") and not is_limit_lowered(found)
    if not (is_capped and found.sm_clock_mhz and found.max_sm_clock_mhz):
        return 1
    return share_that_power_allows(found.sm_clock_mhz, found.max_sm_clock_mhz)
