"""A cell: what is known about one case, whatever its source."""

from dataclasses import dataclass

from dlmarks.report.estimates import Estimate
from dlmarks.results.records import Status


@dataclass(frozen=True)
class Setting:
    """What cells must share to stand in one table and be averaged."""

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
    # The run or table that the cells come from.
    source: str = ""

    @property
    def work(self) -> tuple[str, ...]:
        """Times can be compared only where this is equal."""
        return (self.precision, self.mode, self.step, self.feed)


@dataclass(frozen=True)
class Software:
    framework: str
    version: str | None = None
    stack: str | None = None
    cuda: str | None = None
    cudnn: str | None = None


@dataclass(frozen=True)
class Workload:
    network: str
    batch: int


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

    @property
    def counts(self) -> bool:
        """Whether it enters averages and speedups. A time that failed verification does not."""
        return self.ms is not None and self.status != "unverified"
