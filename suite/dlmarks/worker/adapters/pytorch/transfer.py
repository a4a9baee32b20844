"""PyTorch copies into a tensor that already exists."""

from typing import Any

import torch

from ...seeded import Array
from ...tasks.transfer import Copier, TransferJob
from .settings import open_device


class PyTorchCopier(Copier):
    def __init__(self, job: TransferJob, payload: Array) -> None:
        on_device = torch.zeros(payload.size, dtype=torch.uint8, device=open_device(job))
        on_host = torch.zeros(payload.size, dtype=torch.uint8, pin_memory=job["memory"] == "pinned")
        pair = (on_host, on_device) if job["direction"] == "to-device" else (on_device, on_host)
        self._source, self._target = pair
        self._source.copy_(torch.from_numpy(payload))

    def copy(self) -> Any:
        # Without non_blocking, it waits for the stream.
        return self._target.copy_(self._source)

    def read(self, copied: Any) -> Array:
        return copied.cpu().numpy()

    def version(self) -> str:
        return str(torch.__version__)


COPIER = PyTorchCopier
