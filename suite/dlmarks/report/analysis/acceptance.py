"""An acceptance test: each host and GPU against a run that is known to be good."""

import re
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dlmarks.dimensions import CPU, dimensions_of
from dlmarks.errors import DlmarksError
from dlmarks.progress import count_of
from dlmarks.report.analysis.differences import differences, disturbances_of
from dlmarks.report.analysis.fleet import least_reading
from dlmarks.report.cells.cell import Cell, FleetNode, Source

Outcome = Literal["PASS", "FAIL", "NOT RUN"]


@dataclass(frozen=True)
class Expectation:
    reference: Source
    tolerance_percent: float = 5
    gpus: int | None = None
    link_width: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance_percent < float("inf"):
            raise DlmarksError(f"a tolerance of {self.tolerance_percent}% makes no sense")


@dataclass(frozen=True)
class Verdict:
    host: str
    card: str | None
    outcome: Outcome
    # Its time over the expected, as a geometric mean.
    ratio: float | None
    reasons: tuple[str, ...]
    # What else sets it apart from the reference, and may explain the outcome.
    differences: tuple[str, ...] = ()


Case = tuple[Hashable, ...]
# A case's time; None where the reference too ran out of memory.
Expected = dict[Case, float | None]


def judge_sources(sources: Sequence[Source], expectation: Expectation) -> list[Verdict]:
    references = _reference_cells(expectation.reference)
    expected = {case: _median_ms(cells) for case, cells in references.items()}
    on_gpus = any(case[0] != CPU for case in expected)
    verdicts = [
        v for source in sources for v in _judge(source, references, expected, on_gpus, expectation)
    ]
    cells = [cell for source in sources for cell in source.cells]
    if cells and not any(_case(cell) in expected for cell in cells):
        raise DlmarksError(
            f"{expectation.reference.name} has none of these cases",
            cause="; ".join(text for source in sources for text in _other_networks(source))
            or "cases match by device, framework, network, batch size, threads and timed step",
            fix="give --expect a run that was made with the same options",
        )
    return sorted(verdicts, key=lambda verdict: (verdict.host, verdict.card or ""))


def _judge(
    source: Source,
    references: dict[Case, list[Cell]],
    expected: Expected,
    on_gpus: bool,
    expectation: Expectation,
) -> Iterator[Verdict]:
    units: dict[tuple[str, str | None], list[Cell]] = defaultdict(list)
    for cell in source.cells:
        if _is_timing(cell) and (cell.setting.device != CPU) == on_gpus:
            card = cell.setting.card or cell.environment.get("GPU serial")
            units[cell.setting.host or source.name, card].append(cell)
    nodes = {node.name: node for node in source.fleet}
    everything = [cell for cells in units.values() for cell in cells]
    for (host, card), cells in units.items():
        # The hosts of a spread run share its cases between them.
        done = {_case(cell) for cell in (everything if cells[0].setting.pool else cells)}
        device = cells[0].setting.device_key
        lacking = sum(case[0] == device for case in expected.keys() - done)
        verdict = _verdict(host, card, cells, expected, lacking, expectation, nodes.get(host))
        yield replace(
            verdict,
            reasons=(*_other_networks(source, cells), *verdict.reasons),
            differences=tuple(_differences(cells, references)),
        )
    hosts = [*nodes, *(cell.setting.host for cell in source.cells if cell.setting.host)]
    for host in dict.fromkeys(hosts or ([] if units else [source.name])):
        if not any(host == measured for measured, _ in units):
            trouble = nodes[host].trouble if host in nodes else None
            yield Verdict(host, None, "NOT RUN", None, (trouble or "none of the expected cases",))


def _other_networks(source: Source, cells: Sequence[Cell] | None = None) -> list[str]:
    return [
        f"{source.namesakes[name]} is not the network that is expected under that name"
        for name in dict.fromkeys(cell.workload.network for cell in cells or source.cells)
        if name in source.namesakes
    ]


def _differences(cells: Sequence[Cell], references: dict[Case, list[Cell]]) -> Iterator[str]:
    """Of a reference with several hosts, the middle one stands for all."""
    pairs = [
        (found[len(found) // 2], cell) for cell in cells if (found := references.get(_case(cell)))
    ]
    if words := disturbances_of(cells):
        yield f"flagged as {words}"
    if words := disturbances_of(reference for reference, _ in pairs):
        yield f"the reference was flagged as {words}"
    yield from map(str, differences(pairs, across_machines=True))


def _is_timing(cell: Cell) -> bool:
    return cell.setting.traits.is_timing and cell.status != "unsupported"


def _case(cell: Cell) -> Case:
    setting = cell.setting
    work = tuple(dimensions_of(setting).values())
    return (setting.device_key, cell.software.framework, cell.workload, work)


def _reference_cells(reference: Source) -> dict[Case, list[Cell]]:
    """Each case's on all hosts, fastest first. A GPU's CPU baseline is not what is accepted."""
    cells = [c for c in reference.cells if _is_timing(c) and not c.setting.is_loaded]
    judged = [cell for cell in cells if cell.setting.device != CPU] or cells
    found: dict[Case, list[Cell]] = {}
    for cell in sorted(judged, key=lambda cell: cell.ms.value if cell.ms else 0):
        if cell.counts:
            found.setdefault(_case(cell), []).append(cell)
        elif cell.status == "out-of-memory":
            found.setdefault(_case(cell), [])
    return found


def _median_ms(cells: Sequence[Cell]) -> float | None:
    return statistics.median(cell.ms.value for cell in cells if cell.ms) if cells else None


def _verdict(
    host: str,
    card: str | None,
    cells: Sequence[Cell],
    expected: Expected,
    lacking: int,
    expectation: Expectation,
    node: FleetNode | None,
) -> Verdict:
    ratios = [
        (cell.ms.value / ms, cell)
        for cell in cells
        if cell.ms and cell.counts and (ms := expected.get(_case(cell)))
    ]
    mean = statistics.geometric_mean(ratio for ratio, _ in ratios) if ratios else None
    faults = list(_slowness(ratios, mean, 1 + expectation.tolerance_percent / 100))
    faults += [
        f"{cell.status} in {cell.software.framework} {cell.workload.network}"
        for cell in cells
        if not cell.counts and expected.get(_case(cell), 1) is not None
    ][:3]
    gaps = []
    for name, wanted, found, is_met in _hardware(cells, node, expectation):
        if found is None:
            gaps.append(f"its {name} is unknown")
        elif not is_met:
            faults.append(f"{name} {found}, not {wanted}")
    faults += _gpu_faults(cells)
    # Older runs stored only the sum.
    if any(c.readings.ecc_errors and c.readings.uncorrected_ecc_errors is None for c in cells):
        gaps.append("it has ECC errors, and the run does not say whether they were corrected")
    if lacking:
        gaps.append(f"{count_of(lacking, 'case')} not run")
    if node and node.trouble:
        gaps.append(node.trouble)
    if unexpected := sum(_case(cell) not in expected for cell in cells):
        gaps.append(f"nothing is expected of {count_of(unexpected, 'case')}")
    outcome: Outcome = "FAIL" if faults else "NOT RUN" if gaps or not ratios else "PASS"
    return Verdict(host, card, outcome, mean, (*dict.fromkeys(faults), *gaps))


def _gpu_faults(cells: Sequence[Cell]) -> list[str]:
    """Each kind once, though its numbers differ from case to case."""
    kinds = {re.sub(r"\d+|s$", "", fault): fault for cell in cells for fault in cell.gpu_faults}
    return list(kinds.values())


def _slowness(
    ratios: Sequence[tuple[float, Cell]], mean: float | None, limit: float
) -> Iterator[str]:
    if mean and mean > limit:
        yield f"{mean - 1:.1%} slower"
        return
    # One case alone must be past the limit by more than its own noise.
    sure = [(r, c) for r, c in ratios if c.ms and c.ms.factor and r / c.ms.factor > limit]
    for ratio, cell in sorted(sure, key=lambda entry: -entry[0])[:1]:
        label = f" ({cell.setting.label})" if cell.setting.label else ""
        yield f"{ratio - 1:.1%} slower in {cell.software.framework} {cell.workload.network}{label}"


def _hardware(
    cells: Sequence[Cell], node: FleetNode | None, expectation: Expectation
) -> Iterator[tuple[str, int, int | None, bool]]:
    # A GPU that Slurm counts but the driver lacks is a fault even if nobody asked.
    if wanted := expectation.gpus or (node and node.configured_gpus):
        counted = cells[0].environment.get("visible GPUs")
        yield "GPU count", wanted, int(counted) if counted else None, counted == str(wanted)
    if wanted := expectation.link_width:
        width = least_reading(cells, "pcie_width")
        yield "PCIe width", wanted, width, (width or 0) >= wanted
