"""A cell: what is known about one case, whatever its source."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from dlmarks.catalog.gpu import model_slug
from dlmarks.catalog.lookup import gpu_of_model
from dlmarks.dimensions import Dimensions, work_of
from dlmarks.estimates import Estimate
from dlmarks.report.cells.conditions import NO_READINGS, Readings
from dlmarks.report.cells.extras import NO_EXTRAS, Extras, Metric
from dlmarks.report.cells.pace import NO_PACE, Pace
from dlmarks.report.cells.real_data import NO_REAL_DATA, RealData
from dlmarks.results.records import (
    FORWARD_PASSES,
    CaseKey,
    Learning,
    Manifest,
    Status,
    ends_in_loaded,
)

_STEAL_LIMIT = 0.05
# How the id of a run begins in its shared file.
SHARED_RUN = "shared-"
_UNTELLING = re.compile(r"nvidia|geforce|tesla|[\s_-]|\.$")


@lru_cache(maxsize=1024)
def device_key(name: str) -> str:
    """The same for all spellings of one card: case, spaces and brands do not count."""
    return _UNTELLING.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


@dataclass(frozen=True)
class _SettingArguments:
    """In their public order. A later dimension follows them, so it is not listed here."""

    device: str
    model: str | None = None
    host: str | None = None
    label: str | None = None
    runtime: str | None = None
    precision: str = "fp32"
    mode: str = "standard"
    step: str = "forward-backward"
    feed: str = "resident"
    threads: int | None = None
    ranks: int = 1
    quick: bool = False
    driver: str | None = None
    # On a CPU: the cores that the threads had, and all that the node has.
    cores: int | None = None
    node_cores: int | None = None
    # For a published table: the software generation that it was measured with.
    published: str | None = None
    # The run or table that the cells come from.
    source: str = ""
    task: str = "network"
    # In a check of every GPU: its serial number, or else its UUID.
    card: str | None = None
    # The hosts that Slurm dealt one run's cases out to. They fill one table together.
    pool: str | None = None
    nodes: int = 1


@dataclass(frozen=True)
class Setting(Dimensions, _SettingArguments):
    """What cells must share to stand in one table and be averaged."""

    @property
    def is_loaded(self) -> bool:
        """Only a check of every GPU has a loaded round, and it takes no label that ends so."""
        return bool(self.card) and ends_in_loaded(self.label)

    @property
    def catalogued_device(self) -> str:
        """A card that the catalogue once lacked was stored under its model's slug."""
        is_slug = self.model and self.device == model_slug(self.model)
        entry = gpu_of_model(self.device) if is_slug else None
        return entry.name if entry else self.device

    @property
    def device_key(self) -> str:
        return device_key(self.catalogued_device)

    @property
    def machine(self) -> tuple[str | None, ...]:
        """A table that names no host is taken to describe machines of its own."""
        return (self.host or self.source, self.device, self.model, self.label)

    @property
    def work(self) -> tuple[Any, ...]:
        """Times can be compared only where this is equal."""
        return work_of(self)


@dataclass(frozen=True)
class Software:
    framework: str
    version: str | None = None
    stack: str | None = None
    cuda: str | None = None
    cudnn: str | None = None

    @property
    def title(self) -> str:
        return f"{self.framework} {self.version}" if self.version else self.framework


@dataclass(frozen=True)
class Workload:
    network: str
    batch: int


class Definition(NamedTuple):
    """What is known of the work that a network's name stands for. None is unknown."""

    layers_hash: str | None
    optimiser: str | None
    macs: int | None
    parameters: int | None

    def agrees_with(self, other: "Definition") -> bool:
        return all(not (a and b) or a == b for a, b in zip(self, other, strict=True))


@dataclass(frozen=True)
class Cell:
    setting: Setting
    software: Software
    workload: Workload
    status: Status
    reason: str | None = None
    processes: int | None = None
    ms: Estimate | None = None
    forward_ms: Estimate | None = None
    first_step_ms: float | None = None
    parameters: int | None = None
    macs: int | None = None
    logits_error: float | None = None
    gradient_error: float | None = None
    cpu_steal: float | None = None
    log: str | None = None
    rerun: str | None = None
    # The id of the run that measured it, by which copies are recognised.
    run: str | None = None
    # What else may explain a time: the engine, the image, the libraries that were loaded.
    environment: Mapping[str, str] = field(default_factory=dict, compare=False)
    readings: Readings = NO_READINGS
    # Conditions that spoil its time, such as `throttled`, and what was seen of them.
    flags: tuple[str, ...] = ()
    flag_reason: str | None = None
    # Where its failure is of a known kind.
    cause: str | None = None
    fix: str | None = None
    extras: Extras = NO_EXTRAS
    metrics: tuple[Metric, ...] = ()
    # Of a sustained run's first process: seconds since its start, and a step's time then.
    timeline: tuple[tuple[float, float], ...] = field(default=(), compare=False)
    # What its stored readings show to be wrong with the GPU. A table has no such readings.
    gpu_faults: tuple[str, ...] = field(default=(), compare=False)
    real_data: RealData = NO_REAL_DATA
    # One for each seed of a training on real data. A table has none.
    learnings: tuple[Learning, ...] = field(default=(), compare=False)
    pace: Pace = field(default=NO_PACE, compare=False)
    # It has a time, but from fewer processes than its run planned.
    is_unfinished: bool = field(default=False, compare=False)

    @property
    def definition(self) -> Definition:
        # A table's count may be rounded, and that of a mismatch wrong.
        parameters = self.parameters if self.status == "verified" else None
        # One network has other counts at each length, and positions may have weights of their own.
        counts = (None, None) if self.setting.sequence else (self.macs, parameters)
        return Definition(self.extras.layers_hash, self.extras.optimiser, *counts)

    def is_same_network(self, other: "Cell") -> bool:
        """Two users may give one name to different layers."""
        return self.definition.agrees_with(other.definition)

    @property
    def disturbances(self) -> tuple[str, ...]:
        """Its flags, and a hypervisor's theft of its time."""
        return (*self.flags, "short of CPU time") if self.is_robbed else self.flags

    @property
    def is_shared(self) -> bool:
        """Whether it came in a file of `dlmarks share`."""
        return (self.run or "").startswith(SHARED_RUN)

    @property
    def is_robbed(self) -> bool:
        return (self.cpu_steal or 0) > _STEAL_LIMIT

    @property
    def precision(self) -> str:
        """The one that it ran in, which a tuned cell's setting leaves open."""
        return self.extras.tuned_precision or self.setting.precision

    @property
    def misses_target(self) -> bool:
        target = self.extras.target_percent
        return bool(target and self.ms and self.ms.is_wider_than(target))

    @property
    def counts(self) -> bool:
        """Whether it enters averages and speedups. A time that failed verification does not."""
        return self.ms is not None and self.status != "unverified"

    @property
    def is_sound(self) -> bool:
        """Whether it went as well as it can, which for a script is short of being verified."""
        return self.counts or self.status == (
            "unverified" if self.setting.traits.is_users_own else "verified"
        )


@dataclass(frozen=True)
class FleetNode:
    """A node that a fleet check was meant for."""

    name: str
    configured_gpus: int | None
    # Why it has no results, or not all.
    trouble: str | None


@dataclass
class Source:
    """A run folder, a shared file, a table file or a published table."""

    name: str
    cells: list[Cell] = field(default_factory=list)
    # Planned cases with no result yet.
    not_run: list[CaseKey] = field(default_factory=list)
    # What makes numbers less trustworthy, and what is merely good to know.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Display names of networks.
    titles: dict[str, str] = field(default_factory=dict)
    manifest: Manifest | None = None
    credit: str | None = None
    fleet: list[FleetNode] = field(default_factory=list)
    # Networks that were renamed, each with the name that a different network has kept.
    namesakes: dict[str, str] = field(default_factory=dict)
    # For a shared file: the day of its run, and whether it was one of a folder of them.
    shared_on: str | None = None
    is_listed: bool = False


def samples_per_second(ms: Estimate, workload: Workload) -> float:
    return 1e3 * workload.batch / ms.value


def effective_tflops(ms: Estimate, cell: Cell) -> float | None:
    """Two operations a MAC, and a backward pass counted as two forward ones."""
    passes = FORWARD_PASSES.get(cell.setting.step)
    if not cell.macs or not passes:
        return None
    return 2 * passes * cell.macs * samples_per_second(ms, cell.workload) / 1e12


def share_of_ceiling(cell: Cell) -> float | None:
    tflops = effective_tflops(cell.ms, cell) if cell.ms else None
    ceiling = cell.extras.ceiling_tflops
    return tflops / ceiling if tflops and ceiling else None


def training_seconds(cell: Cell) -> float | None:
    """Measured if the run was that long, and else projected."""
    if not (cell.ms and cell.extras.training_steps):
        return None
    return cell.extras.measured_training_s or cell.extras.training_steps * cell.ms.value / 1e3


def gigabytes_per_second(cell: Cell) -> float | None:
    return cell.extras.bytes / cell.ms.value / 1e6 if cell.ms and cell.extras.bytes else None
