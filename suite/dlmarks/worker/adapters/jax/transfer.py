"""JAX copies into a new array each time. Pageable memory is NumPy's."""

from typing import Any

import jax
import numpy as np

from ...seeded import Array
from ...tasks.transfer import Copier, NoSuchCopy, TransferJob
from .adapter import in_host_memory, open_device, uncached

_PINNED = "pinned_host"


class JaxCopier(Copier):
    def __init__(self, job: TransferJob, payload: Array) -> None:
        device = open_device(job)
        on_device, on_host = jax.device_put(0, device).sharding, None
        if job["memory"] == "pinned":
            if _PINNED not in [memory.kind for memory in device.addressable_memories()]:
                raise NoSuchCopy("JAX offers no pinned memory for this device")
            on_host = on_device.with_memory_kind(_PINNED)
            on_device = on_device.with_memory_kind("device")
        pair = (on_host, on_device) if job["direction"] == "to-device" else (on_device, on_host)
        source: Any = pair[0]
        self._target: Any = pair[1]
        self._source = in_host_memory(payload, device)
        if source:
            self._source = jax.device_put(payload, source).block_until_ready()
        self._on_gpu = job["device"] == "gpu"

    def copy(self) -> Any:
        if self._target:
            return jax.device_put(self._source, self._target, may_alias=False).block_until_ready()
        # On a CPU, NumPy would get a view.
        return np.asarray(uncached(self._source)) if self._on_gpu else np.array(self._source)

    def read(self, copied: Any) -> Array:
        return np.asarray(copied)

    def version(self) -> str:
        return str(jax.__version__)


COPIER = JaxCopier
