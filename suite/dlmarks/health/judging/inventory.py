"""Whether a node has the GPUs and links that it should have."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dlmarks.catalog.lookup import datasheet_of
from dlmarks.catalog.platforms import X86_64
from dlmarks.health.judging import measures
from dlmarks.health.judging.observations import Limit, Node, Observation, Outcome, Subject
from dlmarks.progress import count_of
from dlmarks.results.health import Device, Pcie

# ECC and the firmware take some of a card's memory.
_SHARE_OF_MEMORY = 0.85
# DCGM's diagnostics accept no older link.
_LEAST_GENERATION = 3


def of_node(node: Node, under_load: bool) -> Iterator[Observation]:
    record, whole = node.record, node.whole()
    if record.on_gpus:
        yield from _gpu_count(node, whole)
    # Nodes with other CPUs or GPUs are of another make.
    make = f"{record.cpu} with {whole.model}"
    yield whole.has(measures.CORES, record.cores, kind=make, note=record.cpu)
    if record.host_memory:
        # Some nodes are meant to have more.
        kind = f"{make} and {node.task.memory_mb} MB" if node.task and node.task.memory_mb else make
        yield whole.has(measures.HOST_MEMORY, record.host_memory / 1e9, kind=kind)
    yield from _ports(node, whole, make)
    for device in (device for device in record.devices if device.is_gpu):
        subject = node.subject(device)
        if device.is_lost:
            yield subject.gets(measures.ANSWERS, "FAIL", "it has stopped answering the driver")
        yield from _memory(subject, device)
        # A Grace's GPU reports a narrow PCIe link, which its copies do not take.
        if record.platform == X86_64:
            yield from _slot(subject, device.wiring.card, device.wiring.slot)
            yield from _link(subject, device) if under_load else ()
        yield from _nvlinks(subject, device)


def _gpu_count(node: Node, whole: Subject) -> Iterator[Observation]:
    record, configured = node.record, node.task.gpus if node.task else None
    limit, notes = Limit(1, "a GPU was asked for"), []
    if configured:
        limit = Limit(configured, "as Slurm lists")
    elif record.gpus_on_bus and not record.hidden_by:
        limit = Limit(record.gpus_on_bus, "as the PCI bus shows")
    elif record.gpus_on_bus > record.visible_gpus:
        notes.append(f"{record.hidden_by} may hide some of the {record.gpus_on_bus} on the bus")
    if record.visible_gpus and not record.devices:
        yield whole.gets(measures.MODEL, "FAIL", "none of its GPUs is the one in --gpu")
    has_peers = not (configured or record.hidden_by)
    kind = whole.model if has_peers else None
    yield whole.has(measures.GPUS, record.visible_gpus, limit, note="; ".join(notes), kind=kind)
    faults: dict[str, list[str]] = {}
    for fault in record.driver_faults:
        number = re.match(r"GPU (\d+) ", fault)
        faults.setdefault(f"gpu{number[1]}" if number else whole.name, []).append(fault)
    for name, texts in faults.items():
        yield replace(whole, name=name).gets(measures.ANSWERS, "FAIL", "; ".join(texts))


def _memory(subject: Subject, device: Device) -> Iterator[Observation]:
    if device.memory:
        sheet, limit = datasheet_of(device.model), None
        if sheet:
            least = min(sheet.sizes)
            source = f"{_SHARE_OF_MEMORY:.0%} of the data sheet's {least:g}"
            limit = Limit(_SHARE_OF_MEMORY * least, source)
        yield subject.has(measures.GPU_MEMORY, device.memory / 1e9, limit)


def _slot(subject: Subject, card: Pcie, slot: Pcie) -> Iterator[Observation]:
    """A new card in an older server is as it was built, so that only warns."""
    if slot.generation:
        limit = Limit(card.generation, "the card's own", "WARN") if card.generation else None
        least = min(card.generation or 2, _LEAST_GENERATION)
        if slot.generation < least:
            limit = Limit(least, "the least for a card that can do it")
        yield subject.has(measures.SLOT_GENERATION, slot.generation, limit)
    if slot.width:
        limit = Limit(card.width, "the card's own", "WARN") if card.width else None
        yield subject.has(measures.SLOT_WIDTH, slot.width, limit)


def _link(subject: Subject, device: Device) -> Iterator[Observation]:
    slot, seen = device.wiring.slot, device.under_load or Pcie()
    for measure, value, most in (
        (measures.PCIE_GENERATION, seen.generation, slot.generation),
        (measures.PCIE_WIDTH, seen.width, slot.width),
    ):
        if value:
            limit = Limit(most, "what card and slot can do") if most else None
            yield subject.has(measure, value, limit)
        elif most:
            yield subject.gets(measure, "NOT RUN", "it was not read under load")


def _nvlinks(subject: Subject, device: Device) -> Iterator[Observation]:
    if not (links := device.wiring.nvlinks):
        return
    sheet, total, limit = datasheet_of(device.model), links.active + links.inactive, None
    if links.lead_to_switch:
        limit = Limit(total, "all that it has, as they lead to a switch")
    elif "SXM" in f"{device.model} {sheet.form if sheet else ''}" and links.active:
        limit = Limit(total, "all that it has", "WARN")
    # A PCIe card's links are down unless it has a bridge, which its neighbours may well have.
    is_bridgeable = not limit and not links.active and "SXM" not in device.model
    kind = None if is_bridgeable and not (sheet and sheet.form) else subject.model
    yield subject.has(measures.NVLINKS, links.active, limit, kind=kind)
    if links.gb_per_s:
        yield subject.has(measures.NVLINK_RATE, links.gb_per_s)


def _ports(node: Node, whole: Subject, make: str) -> Iterator[Observation]:
    """A card's second port often has no cable, so only peers or the site can say that it should."""
    ports = node.record.ports
    active = [port for port in ports if port.is_active]
    down = ", ".join(port.name for port in ports if not port.is_active)
    limit = Limit(1, "it has an InfiniBand card", "WARN") if ports else None
    if linked := sum(port.is_linked for port in ports):
        limit = Limit(linked, "those that have a link")
    yield whole.has(
        measures.PORTS, len(active), limit, kind=make, note=down and f"not active: {down}"
    )
    for port in (port for port in active if port.gbit_per_s):
        kind = f"{port.name} of {make}"
        yield node.whole(port.name).has(measures.PORT_RATE, port.gbit_per_s, kind=kind)


def of_fleet(nodes: Sequence[Node]) -> Iterator[Observation]:
    """What is no number, and should only be as the others have it."""
    drivers = Counter(node.record.driver for node in nodes if node.record.on_gpus)
    for node in (node for node in nodes if node.record.on_gpus and node.record.devices):
        whole, driver = node.whole(), node.record.driver or "unknown"
        usual = max(drivers, key=lambda name: (drivers[name], name or ""))
        if drivers.total() == 1:
            yield whole.has(measures.DRIVER, None, note=driver)
        elif node.record.driver == usual:
            yield whole.gets(measures.DRIVER, "PASS", f"{driver}, as most nodes have")
        else:
            yield whole.gets(measures.DRIVER, "WARN", f"{driver}, where most nodes have {usual}")
        # A slice is named after its card.
        models = Counter(device.model.partition(" MIG")[0] for device in node.record.devices)
        words = ", ".join(f"{count} of {model}" for model, count in models.items())
        if models.total() == 1:
            yield whole.has(measures.MODEL, None, note=words)
        else:
            outcome: Outcome = "WARN" if len(models) > 1 else "PASS"
            yield whole.gets(measures.MODEL, outcome, f"{count_of(len(models), 'model')}: {words}")
