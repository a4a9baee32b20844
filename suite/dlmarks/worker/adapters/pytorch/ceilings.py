"""PyTorch's plainest product and sum."""

from typing import Any, Callable

import torch

from ...ceilings import Kernels
from ...seeded import Array


class PyTorchKernels(Kernels):
    def product(self, matrix: Array) -> Callable[[], Any]:
        values = torch.from_numpy(matrix).to(self.adapter.device, self.adapter.half)
        result = torch.empty_like(values)
        return lambda: torch.mm(values, values, out=result)

    def accumulation(self, vector: Array) -> Callable[[], Any]:
        values = torch.from_numpy(vector).to(self.adapter.device)
        total = values.clone()
        return lambda: total.add_(values)


KERNELS = PyTorchKernels
