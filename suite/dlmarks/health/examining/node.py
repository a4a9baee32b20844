"""Examining one node: its inventory, its counters, the loads, and its counters again."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from dlmarks.hardware import host_health
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.sensors import GpuLostError
from dlmarks.hardware.vendor import Card, listening, logged_xids, open_cards, open_sensors
from dlmarks.health.examining import inventory
from dlmarks.results.health import Device, NodeRecord, Options
from dlmarks.results.records import now

# A slowdown also shows for an instant whenever the clock changes, so it must last through these.
_FIRST_READINGS, _BETWEEN_READINGS_S = 3, 0.05

# Puts the loads on the node, and yields its record after each.
Loading = Callable[[NodeRecord], Iterator[NodeRecord]]


def examine(
    machine: Machine, options: Options, loading: Loading | None, *, has_gpus: bool = False
) -> Iterator[NodeRecord]:
    """Yields the record as it grows, so that a job that is killed leaves what it had found.

    `has_gpus` says that the node should have some, whatever it shows.
    """
    root = host_health.ROOT
    on_gpus = has_gpus or inventory.is_for_gpus(options, machine, root)
    record = inventory.describe_node(machine, on_gpus, root)
    gpus = inventory.chosen_gpus(options, machine) if record.on_gpus else []
    with ExitStack() as stack:
        cards = stack.enter_context(open_cards([gpu.uuid for gpu in gpus], root))
        xids = {uuid: stack.enter_context(listening(card)) for uuid, card in cards.items()}
        if record.on_gpus:
            devices = list(_at_rest(inventory.gpu_devices(gpus, cards), cards, root))
        else:
            devices = inventory.cpu_devices(machine.cpu, options.cpu_parts)
        yield (record := record.model_copy(update={"devices": devices}))
        for record in loading(record) if loading and devices else ():  # noqa: B020
            devices = [_counted(d, cards, xids) for d in record.devices]
            after = host_health.memory_errors(root)
            yield (record := record.model_copy(update={"devices": devices, "after": after}))
    yield record.model_copy(update={"finished": now()})


def _at_rest(devices: list[Device], cards: Mapping[str, Card], root: Path) -> Iterator[Device]:
    logged = logged_xids(root) if devices else None
    for device in devices:
        if not device.uuid or device.is_lost:
            yield device
            continue
        address = device.wiring.bus_id
        found: dict[str, object] = {
            "logged_xids": logged.get(address, []) if logged is not None and address else None
        }
        try:
            found["before"] = cards[device.uuid].counters()
            found |= _condition(device.uuid)
        except GpuLostError:
            found["is_lost"] = True
        yield device.model_copy(update=found)


def _condition(uuid: str) -> dict[str, object]:
    with open_sensors(uuid) as sensors:
        if not sensors:
            return {}
        reasons = sensors.read().throttle
        for _ in range(_FIRST_READINGS - 1):
            if reasons:
                time.sleep(_BETWEEN_READINGS_S)
                reasons &= sensors.read().throttle or frozenset()
        tenants = sensors.tenants()
    return {
        "held_down_by": None if reasons is None else sorted(reasons),
        "other_processes": sorted(tenants.computing.values()) if tenants else [],
    }


def _counted(
    device: Device, cards: Mapping[str, Card], xids: Mapping[str, Callable[[], list[int] | None]]
) -> Device:
    if not device.uuid or device.uuid not in cards:
        return device
    found: dict[str, object] = {"xids": xids[device.uuid]()}
    try:
        found["after"] = cards[device.uuid].counters()
    except GpuLostError:
        found["is_lost"] = True
    return device.model_copy(update=found)
