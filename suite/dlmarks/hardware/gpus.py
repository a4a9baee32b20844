"""The GPUs that this process may use."""

from dataclasses import dataclass


def is_slice(uuid: str | None) -> bool:
    return (uuid or "").startswith("MIG-")


@dataclass(frozen=True)
class VisibleGpu:
    model: str
    uuid: str
    capability: str | None = None
    memory: int | None = None
    # In fp32, from its cores and its highest clock.
    peak_tflops: float | None = None
    serial: str | None = None


@dataclass(frozen=True)
class GpuSurvey:
    gpus: tuple[VisibleGpu, ...] = ()
    driver: str | None = None
    # Why GPUs may be missing from the list.
    obstacle: str | None = None
    # What is wrong with the driver or a card, as opposed to GPUs being hidden or absent.
    faults: tuple[str, ...] = ()
    # What the driver garbled, though the GPUs can be used.
    warnings: tuple[str, ...] = ()

    def describe(self) -> str:
        found = ", ".join(gpu.model for gpu in self.gpus) or "no NVIDIA GPU"
        return f"{found} ({self.obstacle})" if self.obstacle else found
