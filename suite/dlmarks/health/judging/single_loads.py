"""The loads that each device bears by itself: the burn, the memory test and the training."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from dlmarks.catalog.expected import SHARE_OF_DATASHEET, share_that_power_allows
from dlmarks.catalog.lookup import datasheet_of
from dlmarks.health.judging import measures
from dlmarks.health.judging.observations import (
    NONE_ALLOWED,
    Limit,
    Node,
    Observation,
    Subject,
    is_disturbed,
)
from dlmarks.health.judging.peers import number_text
from dlmarks.progress import count_of, format_bytes
from dlmarks.report.cells.conditions import HARMFUL_THROTTLING
from dlmarks.results.health import Burn, Curve, Device

_SLOWDOWN = Limit(2, "more than changes of clock explain")
_AT_POWER_LIMIT = 0.1


def steady(curve: Curve) -> float:
    """Over its second half, when the device is warm."""
    return statistics.median(value for _, value in curve[len(curve) // 2 :])


def burns(node: Node) -> Iterator[Observation]:
    for device in node.record.devices:
        subject, burn = node.subject(device), device.burn
        yield from subject.unfinished("burn", burn, node.why_unstarted(device))
        if not burn or not burn.tflops:
            continue
        if burn.status == "done" or burn.wrong:
            note = f"of {burn.products} in {burn.precision}, compared bit for bit with the first"
            yield subject.has(measures.WRONG_PRODUCTS, burn.wrong, NONE_ALLOWED, note=note)
        if burn.status == "done":
            limit, note = _least_rate(device, burn)
            busy = is_disturbed(burn) and not device.is_gpu
            rate = steady(burn.tflops)
            found = subject.has(measures.BURN_RATE, rate, limit, note=note, is_disturbed=busy)
            yield _unless_shared(found, device)
        yield from _sensors(subject, burn) if device.is_gpu else ()


def _least_rate(device: Device, burn: Burn) -> tuple[Limit | None, str]:
    sheet = datasheet_of(device.model) if device.is_gpu else None
    peak = sheet and (sheet.fp32 if burn.precision == "fp32" else sheet.tensor)
    is_capped = (burn.throttle or {}).get("power-cap", 0) >= _AT_POWER_LIMIT
    note = "it ran at its power limit, which is normal under load" if is_capped else ""
    peak, whose = (peak, "the data sheet's") if peak else (device.peak_tflops, "its fp32 peak of")
    if not peak:
        return None, note
    floor = SHARE_OF_DATASHEET * peak
    source = f"{SHARE_OF_DATASHEET:.0%} of {whose} {number_text(peak)}"
    if is_capped and burn.clock_mhz and burn.max_clock_mhz:
        share = share_that_power_allows(steady(burn.clock_mhz), burn.max_clock_mhz)
        floor, source = (
            floor * share,
            f"{source}, at the {share:.0%} of its clock that power allows",
        )
    return Limit(floor, source), note


def _sensors(subject: Subject, burn: Burn) -> Iterator[Observation]:
    if burn.throttle is None or not burn.slowdown:
        yield subject.has(measures.SLOWDOWN, None, note="the driver does not report it here")
    else:
        share = 100 * statistics.fmean(value for _, value in burn.slowdown)
        reasons = ", ".join(reason for reason in HARMFUL_THROTTLING if reason in burn.throttle)
        yield subject.has(measures.SLOWDOWN, share, _SLOWDOWN, note=reasons)
    if burn.temperature_c:
        yield subject.has(measures.TEMPERATURE, max(value for _, value in burn.temperature_c))
    if burn.power_w:
        yield subject.has(measures.POWER, steady(burn.power_w))
    if burn.power_limit_w and burn.stock_power_limit_w:
        stock = Limit(burn.stock_power_limit_w, "the card's stock limit", "WARN")
        yield subject.has(measures.POWER_LIMIT, burn.power_limit_w, stock)


def memory_tests(node: Node) -> Iterator[Observation]:
    for device in node.record.devices:
        subject, test = node.subject(device), device.memory_test
        yield from subject.unfinished("memory", test, node.why_unstarted(device))
        if test and (test.status == "done" or test.wrong):
            note = f"{count_of(test.patterns, 'pattern')} over {format_bytes(test.bytes)}"
            yield subject.has(measures.WRONG_WORDS, test.wrong, NONE_ALLOWED, note=note)
        if test and test.gb_per_s:
            sheet, limit = datasheet_of(device.model) if device.is_gpu else None, None
            if sheet and sheet.gb_per_s:
                source = f"{SHARE_OF_DATASHEET:.0%} of the data sheet's {sheet.gb_per_s:g}"
                limit = Limit(SHARE_OF_DATASHEET * sheet.gb_per_s, source)
            busy = is_disturbed(test) and not device.is_gpu
            found = subject.has(measures.BANDWIDTH, test.gb_per_s, limit, is_disturbed=busy)
            yield _unless_shared(found, device)


def trainings(node: Node) -> Iterator[Observation]:
    for device in node.record.devices:
        subject, run = node.subject(device), device.training
        yield from subject.unfinished("training", run, node.why_unstarted(device))
        if run and run.samples_per_s:
            note = f"{run.network}: outputs, gradients and updates match float64"
            yield subject.gets(measures.VERIFIED, "PASS", note)
            found = subject.has(
                measures.TRAINING_RATE, run.samples_per_s, is_disturbed=is_disturbed(run)
            )
            yield _unless_shared(found, device)


def _unless_shared(found: Observation, device: Device) -> Observation:
    """Somebody's job is no reason to drain a node."""
    if not device.other_processes:
        return found
    note = f"other processes were on the GPU: {', '.join(device.other_processes)}"
    advice = "Run again with the GPU to yourself."
    return replace(found, outcome="NOT RUN", limit=None, kind=None, note=note, advice=advice)
