"""The most that this image gets from the device: matrix products, and memory traffic."""

from abc import ABC, abstractmethod
from typing import Any, Callable, Optional

import numpy as np

from . import seeded
from .adapter import Adapter, CaseError, Outputs, Unsupported, adapter_module
from .messages import Json, NetworkJob
from .observation import relative_error
from .seeded import Array
from .timing import Timer

_SIDES = (512, 1024, 2048, 4096, 8192)
# A product that takes this long is large enough for its overheads to vanish.
_LONG_ENOUGH_S = 0.01
# Each of two vectors: together far more than any cache that the case can use.
_BYTES_ON_A_GPU = 256 << 20
_BYTES_A_THREAD, _LEAST_BYTES, _MOST_BYTES = 16 << 20, 64 << 20, 1 << 30
_PRODUCT_TOLERANCE = 0.02


class Kernels(ABC):
    """Plain operations in the adapter's framework, on its device and in its precision."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter: Any = adapter

    @abstractmethod
    def product(self, matrix: Array) -> Callable[[], Any]:
        """A call that multiplies the matrix by itself."""

    @abstractmethod
    def accumulation(self, vector: Array) -> Callable[[], Any]:
        """A call that adds the vector, in fp32, to another in place: two reads and a write."""


def measure_ceilings(adapter: Adapter, job: NetworkJob) -> Optional[Json]:
    try:
        kernels: Kernels = adapter_module(job, "ceilings", "").KERNELS(adapter)
    except Unsupported:
        return None
    budget_s = job["timing"]["forward_s"] / 2
    for side in _SIDES:
        matrix = seeded.uniform(job["seed"], "ceiling", (side, side), side**-0.5)
        timer = _timer(adapter, kernels.product(matrix))
        if timer.block(1) > _LONG_ENOUGH_S:
            break
    assert timer.last is not None
    first_row = adapter.to_host(timer.last.logits)[0]
    if relative_error(first_row, np.dot(matrix[0], matrix)) > _PRODUCT_TOLERANCE:
        raise CaseError("the matrix product is wrong")
    tflops = 2 * side**3 / min(timer.measure(0, budget_s)["samples_ms"]) / 1e9

    size = min(max(_BYTES_A_THREAD * job["threads"], _LEAST_BYTES), _MOST_BYTES)
    size = _BYTES_ON_A_GPU if job["device"] == "gpu" else size
    timer = _timer(adapter, kernels.accumulation(np.ones(size // 4, np.float32)))
    gb_per_s = 3 * size / min(timer.measure(0, budget_s / 2)["samples_ms"]) / 1e6
    return {"tflops": tflops, "side": side, "gb_per_s": gb_per_s}


def _timer(adapter: Adapter, call: Callable[[], Any]) -> "Timer[Outputs]":
    """After one call, which may compile."""
    timer = Timer(lambda: Outputs(None, call()), adapter.wait)
    timer.block(1)
    return timer
