"""The loads that a node's devices bear together: copies and collectives."""

from collections.abc import Iterator, Mapping, Sequence

from dlmarks.catalog.platforms import X86_64
from dlmarks.hardware.link import pcie_rate
from dlmarks.health.judging import measures
from dlmarks.health.judging.blame import Rate, blamed, rates_by_end, wrong_by_end
from dlmarks.health.judging.measures import completion_of
from dlmarks.health.judging.observations import (
    NONE_ALLOWED,
    Limit,
    Node,
    Observation,
    Subject,
    ending_of,
    is_disturbed,
)
from dlmarks.progress import significant
from dlmarks.results.health import NODE, Check, Collectives, Device, Links, Load

# Azure asks 68% to 76% of PCIe for a host's copy, and 74% to 79% of NVLink for a peer's. These
# floors are unconfirmed, and so well below. Without a switch, the way may lead through the host.
_HOST_SHARE, _SWITCHED_SHARE, _UNSWITCHED_SHARE = 0.3, 0.3, 0.03


def _share_of(share: float, rate: float | None, what: str) -> Limit | None:
    return Limit(share * rate, f"{share:.0%} of {what}'s {rate:.3g}") if rate else None


def _pcie_rate(device: Device) -> float | None:
    return pcie_rate(device.wiring.slot.generation, device.wiring.slot.width)


def _floor_between(devices: Sequence[Device]) -> Limit | None:
    links = [device.wiring.nvlinks for device in devices]
    switched = [n.active * n.gb_per_s for n in links if n and n.lead_to_switch and n.gb_per_s]
    if len(switched) == len(devices):
        return _share_of(_SWITCHED_SHARE, min(switched), "NVLink")
    return _share_of(_UNSWITCHED_SHARE, min(_pcie_rate(d) or 0 for d in devices), "PCIe")


def _wiring(devices: Sequence[Device]) -> str:
    has_nvlink = all(d.wiring.nvlinks and d.wiring.nvlinks.active for d in devices)
    return "with NVLink" if has_nvlink else ""


def _stopped(
    check: Check, load: Load, guilty: Sequence[str], subjects: Mapping[str, Subject]
) -> Iterator[Observation]:
    for name, subject in subjects.items():
        if load.status == "failed" and guilty and name not in guilty:
            why = f"it was held up by {', '.join(guilty)}"
            yield subject.gets(completion_of(check), "NOT RUN", why)
        else:
            yield from subject.unfinished(check, load, "")


def links(node: Node) -> Iterator[Observation]:
    devices = {device.name: device for device in node.record.devices if device.is_gpu}
    for found in node.record.links:
        subjects = {name: node.subject(devices[name]) for name in found.devices}
        lost = [name for name in found.devices if devices[name].is_lost]
        yield from _stopped("links", found, lost or found.stopped_at, subjects)
        yield from _host_copies(node, found, devices, subjects)
        yield from _contents(found, subjects)
        rates = [
            Rate((copy.source, copy.target), copy.gb_per_s, _floor_between(ends), _wiring(ends))
            for copy in found.copies
            if copy.source and copy.target and found.status == "done"
            for ends in [[devices[copy.source], devices[copy.target]]]
        ]
        yield from rates_by_end(measures.PEER_COPY, rates, subjects)
    for name in sorted(devices.keys() - {n for found in node.record.links for n in found.devices}):
        device = devices[name]
        yield from node.subject(device).unfinished("links", None, node.why_unstarted(device))


def _host_copies(
    node: Node, found: Links, devices: Mapping[str, Device], subjects: Mapping[str, Subject]
) -> Iterator[Observation]:
    for copy in found.copies:
        if not (copy.source and copy.target):
            name = copy.source or copy.target or ""
            rate = _pcie_rate(devices[name]) if node.record.platform == X86_64 else None
            measure = measures.TO_HOST if copy.source else measures.TO_DEVICE
            kind = f"{subjects[name].model} on {rate or 0:.0f} GB/s"
            floor = _share_of(_HOST_SHARE, rate, "PCIe")
            yield subjects[name].has(measure, copy.gb_per_s, floor, kind=kind)


def _contents(found: Links, subjects: Mapping[str, Subject]) -> Iterator[Observation]:
    if found.status != "done" and not any(copy.wrong for copy in found.copies):
        return
    own = dict.fromkeys(subjects, 0)
    for copy in (copy for copy in found.copies if not (copy.source and copy.target)):
        own[copy.source or copy.target or ""] += copy.wrong
    between = [((c.source, c.target), c.wrong) for c in found.copies if c.source and c.target]
    of_pairs = {o.subject.name: o for o in wrong_by_end(measures.WRONG_COPIES, between, subjects)}
    for name, subject in subjects.items():
        note = "in copies to or from the host" if own[name] else ""
        with_host = subject.has(measures.WRONG_COPIES, own[name], NONE_ALLOWED, note=note)
        yield with_host if own[name] else of_pairs.get(name, with_host)


def collectives(node: Node) -> Iterator[Observation]:
    record = node.record
    devices = {device.name: device for device in record.devices}
    for found in record.collectives:
        group = [devices[rank.device] for rank in found.ranks]
        subjects = {device.name: node.subject(device) for device in group}
        guilty = [device.name for device in group if device.is_lost]
        guilty = guilty or [rank.device for rank in found.ranks if rank.has_stopped]
        yield from _stopped("collectives", found, guilty, subjects)
        yield from _sums(found, subjects)
        if found.status != "done":
            continue
        whole = node.whole(NODE if len(record.collectives) == 1 else "+".join(subjects))
        busy = is_disturbed(found) and not record.on_gpus
        kind = f"{len(group)} of {subjects[group[0].name].model} {_wiring(group)}".strip()
        ways = dict.fromkeys(rank.transport or "unknown" for rank in found.ranks)
        yield whole.has(measures.LOCAL_TRANSPORT, None, note="; ".join(ways))
        for name, measure in measures.BUS_RATES.items():
            first, *_, last = (timing for timing in found.timings if timing.collective == name)
            note = (
                f"bus bandwidth at {last.bytes / 2**20:.0f} MiB; "
                f"{significant(first.ms)} ms at {first.bytes / 2**10:.0f} KiB"
            )
            floor = _floor_between(group)
            yield whole.has(
                measure, last.bus_gb_per_s, floor, note=note, kind=kind, is_disturbed=busy
            )
        rates = [
            Rate(pair.devices, pair.bus_gb_per_s, _floor_between(ends), _wiring(ends), "", busy)
            for pair in found.pairs
            for ends in [[devices[name] for name in pair.devices]]
        ]
        yield from rates_by_end(measures.RANK_PAIR, rates, subjects)
    was_cut_short = record.obstacle or not record.finished or any(d.is_lost for d in record.devices)
    if not record.collectives and len(devices) > 1 and was_cut_short:
        yield from node.whole().unfinished("collectives", None, node.why_unstarted())


def _sums(found: Collectives, subjects: Mapping[str, Subject]) -> Iterator[Observation]:
    """One rank's wrong input spoils every rank's sum, and then only the pairs can name it."""
    seen = {rank.device: rank.wrong for rank in found.ranks}
    guilty = {name for name, wrong in seen.items() if wrong}
    if len(guilty) == len(seen):
        guilty = blamed((pair.devices, pair.wrong > 0) for pair in found.pairs) or guilty
    for name, subject in subjects.items():
        if seen[name] and name not in guilty:
            why = f"spoilt by {', '.join(sorted(guilty))}"
            yield subject.gets(measures.WRONG_SUMS, "NOT RUN", why)
        elif seen[name] or found.status == "done":
            note = ending_of(found) if found.status != "done" else ""
            yield subject.has(measures.WRONG_SUMS, seen[name], NONE_ALLOWED, note=note)
