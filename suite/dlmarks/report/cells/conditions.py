"""The conditions that a cell was measured under, and which of them spoil its time."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dlmarks.progress import count_of
from dlmarks.results.records import Record, Telemetry

# What each flag says beside a number, and what to do about it.
FLAGS = {
    "throttled": ("the GPU's clock was held down", "Check its cooling, supply and power limit."),
    "shared": ("another process was computing on the GPU", "Run again with the GPU to yourself."),
    "busy": (
        "other processes were using its CPU cores",
        "Stop them, or run again on cores of your own (Slurm: --exclusive).",
    ),
    "drifting": (
        "its speed changed while it was timed",
        "Look for heat or other load, or give the study a longer warmup_s.",
    ),
}
HARMFUL_THROTTLING = ("hardware-slowdown", "software-thermal", "hardware-thermal", "power-brake")
# A hardware slowdown also shows for an instant whenever the clock changes.
_THROTTLED_SHARE = 0.1
_DRIFT = 0.1
# From this utilisation on, a GPU keeps its link at full speed.
_BUSY_GPU = 0.5
# With fewer, noise alone would too often put all of one third above all of another.
_BLOCKS_FOR_DRIFT = 12


@dataclass(frozen=True)
class Readings:
    """Over a cell's processes. None is unknown."""

    utilisation: float | None = None
    # In bytes: in use on the whole GPU, held by the framework's allocator, and on the host.
    memory_used: int | None = None
    device_memory: int | None = None
    peak_memory: int | None = None
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    energy_j: float | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    blas: str | None = None
    ecc_errors: int | None = None
    device_memory_method: str | None = None
    uncorrected_ecc_errors: int | None = None


NO_READINGS = Readings()

_OVER_PROCESSES: dict[str, Callable[[list[Any]], Any]] = {
    "utilisation": statistics.fmean,
    "memory_used": max,
    "sm_clock_mhz": statistics.median_low,
    "memory_clock_mhz": statistics.median_low,
    "temperature_c": max,
    "power_w": statistics.fmean,
    "energy_j": statistics.fmean,
    "pcie_generation": min,
    "pcie_width": min,
    "ecc_errors": max,
    "uncorrected_ecc_errors": max,
}


def readings_of(records: Sequence[Record]) -> Readings:
    def over(items: Iterable[object], name: str, summary: Callable[[list[Any]], Any]) -> Any:
        known = [value for item in items if (value := getattr(item, name)) is not None]
        return summary(known) if known else None

    on_cpu = (r.provenance.libraries.get("blas") for r in records if not r.provenance.gpu)
    return Readings(
        **{name: over(_telemetry(records), name, how) for name, how in _OVER_PROCESSES.items()},
        device_memory=over(records, "device_memory", max),
        peak_memory=over(records, "peak_memory", max),
        blas=next(on_cpu, None),
        device_memory_method=over(records, "device_memory_method", min),
    )


def flags_of(records: Sequence[Record]) -> dict[str, str]:
    """Each flag that any of the processes earns, with what was seen."""
    seen: dict[str, Iterable[str | None]] = {
        "throttled": map(_throttling, _telemetry(records)),
        "shared": map(_sharing, _telemetry(records)),
        "busy": [_other_load(records)],
        "drifting": (_drift(record.step.samples_ms) for record in records if record.step),
    }
    return {flag: text for flag, texts in seen.items() if (text := next(filter(None, texts), None))}


def faults_of(records: Sequence[Record]) -> tuple[str, ...]:
    """What the readings show to be wrong with the GPU itself, however fast it was."""
    found: dict[str, str] = {}
    for seen in _telemetry(records):
        if seen.uncorrected_ecc_errors:
            found["ecc"] = count_of(seen.uncorrected_ecc_errors, "uncorrected ECC error")
        for reason in HARMFUL_THROTTLING:
            if share := throttled_share(seen, reason):
                found[reason] = f"{reason} in {share:.0%} of the readings"
    return (*found.values(), *link_faults(records))


def link_faults(records: Sequence[Record]) -> tuple[str, ...]:
    found: dict[str, str] = {}
    # A light case may leave the link asleep.
    busy = [t for t in _telemetry(records) if t.utilisation is None or t.utilisation >= _BUSY_GPU]
    for name in ("generation", "width"):
        best, most = (
            max((getattr(seen, f"{which}pcie_{name}") or 0 for seen in busy), default=0)
            for which in ("", "max_")
        )
        if 0 < best < most:
            found[name] = f"PCIe {name} {best}, not {most}"
        elif name == "generation" and best == 1:
            found[name] = "PCIe generation 1"
    return tuple(found.values())


def fall_from_burst(burst_ms: float | None, steady_ms: float | None) -> dict[str, str]:
    """In a long run, a fall in the first seconds does not show between its thirds."""
    if not (burst_ms and steady_ms) or steady_ms <= (1 + _DRIFT) * burst_ms:
        return {}
    return {"drifting": f"its rate fell to {burst_ms / steady_ms:.0%} of its burst"}


def notes_on(records: Sequence[Record]) -> Iterator[str]:
    """What is good to know, yet normal for the machine."""
    for record in records:
        found, device = record.telemetry, record.key.device
        if not found:
            continue
        if found.display_processes:
            yield f"The {device} also drives a display ({', '.join(found.display_processes)})."
        if throttled_share(found, "power-cap") and not is_limit_lowered(found):
            limit = f" of {found.power_limit_w:.0f} W" if found.power_limit_w else ""
            yield f"The {device} ran at its stock power limit{limit}, which is normal under load."
        if throttled_share(found, "application-clocks"):
            yield f"The {device} ran at its application clock, below its highest."
        link = (found.pcie_generation, found.pcie_width)
        best = (found.max_pcie_generation, found.max_pcie_width)
        if all((*link, *best)) and link != best:
            yield (
                f"Under load the {device}'s link was PCIe {link[0]} x{link[1]}, where it could be "
                f"PCIe {best[0]} x{best[1]}. That slows only what is copied from the host."
            )


def unused_tf32(records: Sequence[Record]) -> list[str]:
    """cuDNN often has a faster kernel in fp32, but a wide dense layer should take TF32."""
    found = (
        f"{record.key.stack} on the {record.key.device} kept fp32 for a dense layer although TF32 "
        "was allowed, so its tf32 times may be those of fp32. Is NVIDIA_TF32_OVERRIDE set?"
        for record in records
        if record.precision == "tf32"
        and record.verification
        and record.verification.products.get("dense") == "fp32"
    )
    return list(dict.fromkeys(found))


def _telemetry(records: Sequence[Record]) -> Iterator[Telemetry]:
    return (record.telemetry for record in records if record.telemetry)


def throttled_share(found: Telemetry, *reasons: str) -> float:
    """Of the readings, for the commonest of these reasons; 0 if it is too rare to matter."""
    share = max((found.throttle or {}).get(reason, 0) for reason in reasons)
    return share if share >= _THROTTLED_SHARE else 0


def is_limit_lowered(found: Telemetry) -> bool:
    limit, stock = found.power_limit_w, found.default_power_limit_w
    return bool(limit and stock and limit < stock)


def _throttling(found: Telemetry) -> str | None:
    reasons = {reason: reason for reason in HARMFUL_THROTTLING}
    if is_limit_lowered(found):
        limits = f"{found.power_limit_w:.0f} W (stock is {found.default_power_limit_w:.0f} W)"
        reasons["power-cap"] = f"a power limit of {limits}"
    return " and ".join(
        f"{words} in {share:.0%} of the readings"
        for reason, words in reasons.items()
        if (share := throttled_share(found, reason))
    )


def _sharing(found: Telemetry) -> str | None:
    if not found.other_processes:
        return None
    names = f" ({', '.join(found.other_process_names)})" if found.other_process_names else ""
    return f"{count_of(found.other_processes, 'other process')}{names}"


def _other_load(records: Sequence[Record]) -> str | None:
    loads = [load for record in records if (load := record.disturbance)]
    if not loads:
        return None
    worst = max(loads, key=lambda load: load.busy_cores)
    return (
        f"other processes kept {worst.busy_cores:.1f} of its {count_of(worst.cores, 'core')} busy"
    )


def _drift(samples_ms: Sequence[float]) -> str | None:
    if len(samples_ms) < _BLOCKS_FOR_DRIFT:
        return None
    third = len(samples_ms) // 3
    first, last = sorted(samples_ms[:third]), sorted(samples_ms[-third:])
    change = statistics.median(last) / statistics.median(first) - 1
    # The thirds must lie apart but for their outliers, or else it is only noise.
    trim = third // 8
    are_apart = last[trim] > first[-1 - trim] or first[trim] > last[-1 - trim]
    if abs(change) <= _DRIFT or not are_apart:
        return None
    return f"steps took {abs(change):.0%} {'more' if change > 0 else 'less'} time by the end"
