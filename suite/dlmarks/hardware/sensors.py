"""What one GPU is doing at one moment. Any value may be unknown, which is None and never 0."""

from dataclasses import dataclass
from typing import Protocol


class GpuLostError(Exception):
    """The GPU has fallen off the bus, or needs a reset."""


@dataclass(frozen=True)
class Reading:
    # Seconds since the epoch: the one clock that every container shares with the host.
    time: float
    utilisation: float | None = None
    memory_used: int | None = None
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    # Since the driver was loaded. GPUs before Volta have no such counter.
    energy_j: float | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    throttle: frozenset[str] | None = None


@dataclass(frozen=True)
class Limits:
    max_sm_clock_mhz: int | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    max_pcie_generation: int | None = None
    max_pcie_width: int | None = None
    ecc_errors: int | None = None
    uncorrected_ecc_errors: int | None = None


@dataclass(frozen=True)
class Tenants:
    """The names of the processes on the GPU, by process id."""

    computing: dict[int, str]
    # A desktop's programs, which draw and may compute a little too.
    displaying: dict[int, str]


class Sensors(Protocol):
    """Every method may raise GpuLostError."""

    def read(self) -> Reading: ...

    def limits(self) -> Limits: ...

    def tenants(self) -> Tenants | None: ...
