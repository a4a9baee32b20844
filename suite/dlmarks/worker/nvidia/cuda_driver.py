"""NVIDIA's driver API through ctypes: the same view of the GPU whichever framework is loaded."""

import ctypes
import uuid
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Callable, Iterator, List

# Each thread writes 3 * index + 1. Old enough for a K80, and the driver compiles it for any GPU.
_KERNEL = b"""
.version 6.0
.target sm_35
.address_size 64
.visible .entry probe(.param .u64 target) {
    .reg .u32 index, value;
    .reg .u64 address;
    ld.param.u64 address, [target];
    cvta.to.global.u64 address, address;
    mov.u32 index, %tid.x;
    mad.wide.u32 address, index, 4, address;
    mad.lo.u32 value, index, 3, 1;
    st.global.u32 [address], value;
    ret;
}
"""
_THREADS = 64


class DriverError(Exception):
    """A call failed, or computed something wrong."""


def load_library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


class CudaDriver:
    """Speaks of one visible device: by default the first, which every framework takes."""

    def __init__(self, index: int = 0) -> None:
        try:
            self._library = load_library()
        except OSError as error:
            raise DriverError(str(error)) from error
        self._call("cuInit", 0)
        self._device = c_int()
        self._call("cuDeviceGet", byref(self._device), index)

    def uuid(self) -> str:
        """Under MIG, the slice's from driver 470 on, and the card's before that."""
        found = ctypes.create_string_buffer(16)
        knows_slices = hasattr(self._library, "cuDeviceGetUuid_v2")
        self._call("cuDeviceGetUuid" + ("_v2" if knows_slices else ""), found, self._device)
        return str(uuid.UUID(bytes=found.raw))

    def is_in_use(self) -> bool:
        """Whether this process holds the device's primary context, as every framework does."""
        flags, active = c_uint(), c_int()
        self._call("cuDevicePrimaryCtxGetState", self._device, byref(flags), byref(active))
        return bool(active.value)

    def run_kernel(self) -> None:
        module, function, memory = c_void_p(), c_void_p(), c_uint64()
        values = (c_uint * _THREADS)()
        size = c_size_t(ctypes.sizeof(values))
        with self._context():
            self._call("cuModuleLoadData", byref(module), _KERNEL)
            self._call("cuModuleGetFunction", byref(function), module, b"probe")
            self._call("cuMemAlloc_v2", byref(memory), size)
            arguments = (c_void_p * 1)(ctypes.addressof(memory))
            grid_and_block = (1, 1, 1, _THREADS, 1, 1)
            self._call("cuLaunchKernel", function, *grid_and_block, 0, None, arguments, None)
            self._call("cuMemcpyDtoH_v2", values, memory, size)
        if list(values) != [3 * index + 1 for index in range(_THREADS)]:
            raise DriverError("a test kernel ran, but its results are wrong")

    def event_seconds(self, work: Callable[[], object]) -> float:
        """By the GPU's own clock, from an idle device until every stream is idle again."""
        events: List[c_void_p] = []
        self._mark(events)
        work()
        self._mark(events)
        elapsed = c_float()
        with self._context():
            self._call("cuEventElapsedTime", byref(elapsed), *events)
        return elapsed.value / 1e3

    def _mark(self, events: List[c_void_p]) -> None:
        event = c_void_p()
        with self._context():
            self._call("cuEventCreate", byref(event), 0)
            # TensorFlow's and JAX's streams do not wait for the default one, nor it for them.
            self._call("cuCtxSynchronize")
            self._call("cuEventRecord", event, None)
            self._call("cuEventSynchronize", event)
        events.append(event)

    @contextmanager
    def _context(self) -> Iterator[None]:
        context = c_void_p()
        self._call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self._call("cuCtxPushCurrent_v2", context)
        try:
            yield
        finally:
            self._library.cuCtxPopCurrent_v2(byref(context))

    def _call(self, name: str, *arguments: Any) -> None:
        code = getattr(self._library, name)(*arguments)
        if code:
            text = c_char_p()
            self._library.cuGetErrorName(code, byref(text))
            raise DriverError(f"{name} gave {(text.value or b'error').decode()} ({code})")
