"""Timing a copy between host memory and the device."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .. import seeded
from ..adapter import adapter_module
from ..channel import Channel
from ..host import loaded_libraries
from ..messages import FrameworkJob
from ..nvidia.identity import confirm_gpu
from ..other_load import job_meter
from ..seeded import Array
from ..timing import Timer


class TransferJob(FrameworkJob):
    # "to-device" or "to-host", from or into "pinned" or "pageable" memory.
    direction: str
    memory: str
    bytes: int


class NoSuchCopy(Exception):
    """The framework cannot make this copy; the message says why."""


class Copier(ABC):
    """Holds `payload` at the source of the job's copy."""

    @abstractmethod
    def __init__(self, job: TransferJob, payload: Array) -> None: ...

    @abstractmethod
    def copy(self) -> Any:
        """Returns the copy when it has arrived, so that the time of a small one is its latency."""

    @abstractmethod
    def read(self, copied: Any) -> Array: ...

    @abstractmethod
    def version(self) -> str:
        """The framework's."""


def run(job: TransferJob, channel: Channel) -> None:
    if job["memory"] == "pinned" and job["device"] != "gpu":
        channel.send(status="unsupported", reason="memory can only be pinned for a GPU")
        return
    module = adapter_module(job, "transfer", "times no copies")
    payload = np.frombuffer(seeded.stream(0, "transfer").bytes(job["bytes"]), np.uint8)
    try:
        copier: Copier = module.COPIER(job, payload.copy())
    except NoSuchCopy as refusal:
        channel.send(status="unsupported", reason=str(refusal))
        return
    channel.send(phase="verifying", libraries=dict(loaded_libraries(), framework=copier.version()))
    timer = Timer(copier.copy, lambda copied: None, meter=job_meter())
    first_ms = 1e3 * timer.block(1)
    if np.array_equal(copier.read(timer.last), payload):
        channel.send(phase="timing", first_step_ms=first_ms)
        samples = timer.measure(job["timing"]["warmup_s"], job["timing"]["step_s"])
        if np.array_equal(copier.read(timer.last), payload):
            if job.get("gpu_uuid"):
                channel.send(confirmed_uuid=confirm_gpu(job["gpu_uuid"]))
            channel.send(status="verified", reason=None, step=samples)
            return
    channel.send(status="mismatch", reason="the bytes that arrived are not those that were sent")
