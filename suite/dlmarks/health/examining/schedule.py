"""The loads of one node, in their order and within its minutes."""

from collections.abc import Iterator, Sequence

from dlmarks.hardware.gpus import is_slice
from dlmarks.health.examining.loads import Loads
from dlmarks.progress import count_of, format_duration
from dlmarks.results.health import Check, Device, NodeRecord, Options

# Each load's share of the time, and the seconds beyond which it would find no more.
_SHARES: dict[Check, tuple[float, float]] = {
    "memory": (0.2, float("inf")),
    "links": (0.08, 60),
    "collectives": (0.12, 90),
    "training": (0.03, 10),
}
_START_S, _MOST_FOR_STARTS = 20, 0.3
_WAKING_S = 2


def seconds_for(options: Options) -> dict[Check, float]:
    """The burn has what the others leave, and without one the memory test has it."""
    total = 60 * options.minutes
    total -= min(_START_S * len(options.loads), _MOST_FOR_STARTS * total)
    shares = {c: min(share * total, most) for c, (share, most) in _SHARES.items()}
    seconds = {check: shares.get(check, 0) for check in options.loads}
    for check in options.loads[:1]:
        seconds[check] += total - sum(seconds.values()) if check in ("burn", "memory") else 0
    return seconds


def put_under_load(record: NodeRecord, loads: Loads, options: Options) -> Iterator[NodeRecord]:
    """Yields the record as it stands after each load."""
    progress = loads.runtime.progress
    single = {"burn": loads.burn, "memory": loads.memory, "training": loads.training}
    for check, seconds in seconds_for(options).items():
        devices = [device for device in record.devices if not device.is_lost]
        groups = _groups(devices, check) if check not in single else [devices]
        for group in filter(None, groups):
            own_s = seconds / len(groups)
            what = count_of(len(group), "GPU" if record.on_gpus else "CPU part")
            with progress.task(f"{check}: {what}, for {format_duration(max(own_s, 1))}"):
                if check in single:
                    record = _with(record, loads.on_each(single[check], group, own_s))
                elif check == "links":
                    links, seen = loads.links(group, own_s)
                    record = _with(record, seen, links=[*record.links, links])
                else:
                    found = loads.collectives(group, own_s, options.patience_s)
                    record = _with(record, [], collectives=[*record.collectives, found])
            yield record
    idle = [d for d in record.devices if d.is_gpu and not (d.under_load or d.is_lost or d.burn)]
    if "inventory" in options.checks and idle:
        with progress.task("inventory: reading the links under load"):
            yield _with(record, loads.on_each(loads.wake_link, idle, _WAKING_S))


def _groups(devices: Sequence[Device], check: Check) -> list[list[Device]]:
    """Those that can work together. CUDA gives a process one MIG slice, and NCCL joins none."""
    groups: dict[str, list[Device]] = {}
    for device in devices:
        groups.setdefault(device.name if is_slice(device.uuid) else device.model, []).append(device)
    return [g for g in groups.values() if (g[0].is_gpu if check == "links" else len(g) > 1)]


def _with(record: NodeRecord, devices: Sequence[Device], **changes: object) -> NodeRecord:
    newer = {device.name: device for device in devices}
    merged = [newer.get(device.name, device) for device in record.devices]
    return record.model_copy(update={"devices": merged, **changes})
