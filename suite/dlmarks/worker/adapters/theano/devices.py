"""Keeping a step's arguments and results on the device that computes it."""

from typing import Any

from theano import gpuarray, tensor

from ...adapter import CaseError
from ...nvidia.cuda_driver import load_library
from ...seeded import Array


class Cpu:
    def variable(self, like: Array) -> Any:
        return tensor.TensorType(like.dtype.name, [False] * like.ndim)()

    def copy(self, values: Array) -> Any:
        return values.copy()

    def keep(self, result: Any) -> Any:
        return result

    def wait(self) -> None:
        """A function returns when it has finished."""


class Gpu(Cpu):
    def __init__(self) -> None:
        if not gpuarray.pygpu_activated:
            raise CaseError("Theano sees no GPU, or cannot use cuDNN on it")
        self._context = gpuarray.get_context(None)
        self._driver = load_library()

    def variable(self, like: Array) -> Any:
        return gpuarray.GpuArrayType(like.dtype.name, [False] * like.ndim)()

    def copy(self, values: Array) -> Any:
        return gpuarray.pygpu.array(values, context=self._context)

    def keep(self, result: Any) -> Any:
        """Otherwise each step would end by copying its results to the host."""
        return gpuarray.as_gpuarray_variable(result, None)

    def wait(self) -> None:
        # pygpu can wait only for one array at a time.
        with self._context:
            code = self._driver.cuCtxSynchronize()
        if code:
            raise CaseError(f"the GPU's work ended with CUDA error {code}")
