"""Whether a device has counted errors, before the load or during it.

The limits are DCGM's, from common/DcgmGPUHardwareLimits.h and modules/health/DcgmHealthWatch.cpp,
except where another source is named.
"""

from collections.abc import Iterator

from dlmarks.health.judging import measures
from dlmarks.health.judging.measures import Measure, completion_of
from dlmarks.health.judging.observations import NONE_ALLOWED, Limit, Node, Observation, Subject
from dlmarks.report.cells.conditions import HARMFUL_THROTTLING
from dlmarks.results.health import Counters, Device

_CORRECTED = Limit(10_000, "Azure's health checks", "WARN")
_ROWS, _PAGES, _CRC = Limit(511, "DCGM's"), Limit(62, "DCGM's"), Limit(100, "DCGM's")
_NONE_EXPECTED = Limit(0, "none is expected", "WARN")
# In a minute, by the link's generation.
_REPLAYS = {3: 8, 4: 16, 5: 31}
_FATAL_XIDS = {
    48: "double-bit ECC error",
    64: "row remapping failed",
    74: "NVLink error",
    79: "fell off the bus",
    95: "uncontained error",
    119: "GSP firmware timed out",
    120: "GSP firmware error",
    140: "unrecovered ECC error",
}
# NVIDIA's k8s-device-plugin blames these on the program, in internal/rm/health.go.
_XIDS_OF_PROGRAMS = (13, 31, 43, 45, 68, 109)


def of_node(node: Node, under_load: bool) -> Iterator[Observation]:
    record = node.record
    if record.before:
        yield from _memory_errors(node.whole(), record.before, record.after or record.before)
    elif not record.devices or not (record.on_gpus or under_load):
        why = node.why_unstarted() if record.on_gpus else "this host counts no memory errors"
        advice = None if record.on_gpus else "Leave out --passive to test it under load instead."
        yield node.whole().gets(completion_of("counters"), "NOT RUN", why, advice=advice)
    for device in (device for device in record.devices if device.is_gpu):
        subject, before = node.subject(device), device.before
        if before:
            yield from _counted(subject, device, before, device.after or before)
        yield from _events(subject, device, under_load)
        if not before or (under_load and not device.after):
            yield subject.gets(completion_of("counters"), "NOT RUN", node.why_unstarted(device))
        elif unreadable := (device.after or before).unreadable:
            why = f"the driver would not give {', '.join(unreadable)}"
            yield subject.gets(completion_of("counters"), "NOT RUN", why)


def _growth(before: Counters, after: Counters, name: str) -> int | None:
    first, last = getattr(before, name), getattr(after, name)
    return None if before is after or first is None or last is None else max(last - first, 0)


def _memory_errors(subject: Subject, before: Counters, after: Counters) -> Iterator[Observation]:
    for measure, name, limit in (
        (measures.UNCORRECTED, "uncorrected", NONE_ALLOWED),
        (measures.CORRECTED, "corrected", _CORRECTED),
    ):
        # The short count starts again if the driver is loaded anew, and the lifetime's does not.
        new = max(_growth(before, after, n) or 0 for n in (name, f"lifetime_{name}"))
        counts = [count for each in (before, after) if (count := getattr(each, name)) is not None]
        if counts:
            note = f"{new} during the test" if new else ""
            yield subject.has(measure, max(*counts, new), limit, note=note)
        elif not after.unreadable:
            yield subject.has(measure, None, note="it has no ECC, or ECC is off")


def _counted(
    subject: Subject, device: Device, before: Counters, after: Counters
) -> Iterator[Observation]:
    yield from _memory_errors(subject, before, after)
    minutes = max(after.time - before.time, 1) / 60
    replays, crc = (_growth(before, after, name) for name in ("pcie_replays", "nvlink_crc_errors"))
    generation = min(max(device.wiring.slot.generation or 0, min(_REPLAYS)), max(_REPLAYS))
    counts: list[tuple[Measure, float | None, Limit]] = [
        (measures.LIFETIME_UNCORRECTED, after.lifetime_uncorrected, _NONE_EXPECTED),
        (measures.REMAPPED_ROWS, after.remapped_rows, _ROWS),
        (measures.RETIRED_PAGES, after.retired_pages, _PAGES),
        # Within less than a minute, a few say little of the rate.
        (
            measures.REPLAYS,
            replays and replays / max(minutes, 1),
            Limit(_REPLAYS[generation], "DCGM's"),
        ),
        (measures.NVLINK_CRC, crc and crc / minutes / 60, _CRC),
        (measures.NVLINK_ERRORS, _growth(before, after, "nvlink_errors"), _NONE_EXPECTED),
    ]
    yield from (subject.has(*entry) for entry in counts if entry[1] is not None)
    repairs = {
        "a row waits to be remapped": after.is_remapping_pending,
        "remapping a row has failed": after.has_remapping_failed,
        "a page waits to be retired": after.is_retirement_pending,
    }
    if any(state is not None for state in repairs.values()):
        open_ones = [words for words, state in repairs.items() if state]
        yield subject.has(measures.REPAIRS, len(open_ones), NONE_ALLOWED, note="; ".join(open_ones))


def _events(subject: Subject, device: Device, under_load: bool) -> Iterator[Observation]:
    if device.held_down_by is not None:
        harmful = [reason for reason in device.held_down_by if reason in HARMFUL_THROTTLING]
        yield subject.has(measures.HELD_DOWN, len(harmful), NONE_ALLOWED, note=", ".join(harmful))
    if under_load and device.xids is None:
        yield subject.has(measures.XIDS, None, note="the driver does not report them here")
    elif device.xids is not None:
        yield _xids(subject, measures.XIDS, device.xids)
    if device.logged_xids is None:
        yield subject.has(
            measures.LOGGED_XIDS, None, note="this user may not read the kernel's log"
        )
    else:
        # Those were other people's programs.
        own = [xid for xid in device.logged_xids if xid not in _XIDS_OF_PROGRAMS]
        yield _xids(subject, measures.LOGGED_XIDS, own)


def _xids(subject: Subject, measure: Measure, xids: list[int]) -> Observation:
    names = (
        f"Xid {xid} ({_FATAL_XIDS[xid]})" if xid in _FATAL_XIDS else f"Xid {xid}"
        for xid in sorted(set(xids))
    )
    limit = NONE_ALLOWED if _FATAL_XIDS.keys() & xids else _NONE_EXPECTED
    return subject.has(measure, len(xids), limit, note=", ".join(names))
