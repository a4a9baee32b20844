"""The real worker and framework on the CPU, with a stand-in for libcuda that claims a GPU.

`pretence.FAULT` names what is wrong with it.
"""

import ctypes
import os
import sys
import time
import uuid

import pretence
from dlmarks_worker import main as worker
from dlmarks_worker.nvidia import cuda_driver

ERRORS = {100: b"CUDA_ERROR_NO_DEVICE", 201: b"CUDA_ERROR_INVALID_CONTEXT"}


class CudaStandIn:
    """Each call returns a CUresult and writes through its pointers, as cuda.h documents."""

    depth, retained = 0, False
    events = {}  # noqa: RUF012

    def __getattr__(self, name):
        def call(*arguments):
            if name.startswith(("cuEvent", "cuMem", "cuModule", "cuLaunch")) and not self.depth:
                return 201
            handler = getattr(type(self), "on_" + name)
            return handler(self, *(getattr(a, "_obj", a) for a in arguments)) or 0

        return call

    def on_cuInit(self, flags):
        return 100 if pretence.FAULT == "no_device" else 0

    def on_cuGetErrorName(self, code, text):
        text.value = ERRORS[code]

    def on_cuDeviceGetUuid_v2(self, found, device):
        visible = uuid.UUID(os.environ["CUDA_VISIBLE_DEVICES"].split(",")[device.value][4:])
        is_other = ("other_second_gpu" if device.value else "other_gpu") == pretence.FAULT
        found.raw = (uuid.UUID(int=7) if is_other else visible).bytes

    def on_cuDeviceGet(self, device, index):
        device.value = index

    def on_cuDevicePrimaryCtxGetState(self, device, flags, active):
        active.value = CudaStandIn.retained or bool({"jax", "torch"} & set(sys.modules))

    def on_cuDevicePrimaryCtxRetain(self, context, device):
        CudaStandIn.retained = True

    def on_cuCtxPushCurrent_v2(self, context):
        self.depth += 1

    def on_cuCtxPopCurrent_v2(self, context):
        self.depth -= 1

    def on_cuCtxSynchronize(self):
        sys.modules["jax"].block_until_ready(sys.modules["jax"].live_arrays())

    def on_cuEventCreate(self, event, flags):
        event.value = len(self.events) + 1

    def on_cuEventRecord(self, event, stream):
        self.events[event.value] = time.perf_counter()

    def on_cuEventElapsedTime(self, elapsed, start, end):
        elapsed.value = 1e3 * (self.events[end.value] - self.events[start.value])

    def on_cuMemcpyDtoH_v2(self, values, memory, size):
        assert size.value == ctypes.sizeof(values)
        values[:] = [3 * n + (pretence.FAULT != "bad_memory") for n in range(len(values))]

    def ignore(self, *arguments):
        pass

    on_cuEventSynchronize = on_cuMemAlloc_v2 = ignore
    on_cuModuleLoadData = on_cuModuleGetFunction = on_cuLaunchKernel = ignore


def work(job, channel, real=worker._work):
    if job.get("device") == "gpu" and pretence.FAULT != "no_device":
        job["device"] = "cpu"
        if job["framework"] == "jax":
            plant_fault(job)
    real(job, channel)


def plant_fault(job):
    from dlmarks_worker import seeded
    from dlmarks_worker.adapters.jax.adapter import ADAPTER

    if job.get("batch", 0) > 10_000:  # the host would try to hold what no GPU can
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
    if pretence.FAULT == "no_wait" and job["task"] == "events":
        ADAPTER.wait = lambda self, outputs: None
    if pretence.FAULT == "tf32":
        exact = seeded.weights
        seeded.weights = lambda *arguments: [
            ((w.view("u4") + 0x1000) & 0xFFFFE000).astype("u4").view("f4")
            for w in exact(*arguments)
        ]
    if pretence.FAULT == "hang_at_batch_2" and job["batch"] == 2:
        with open(pretence.SIGNAL, "w"):  # noqa: PTH123
            time.sleep(300)


cuda_driver.load_library = CudaStandIn
worker._work = work
worker.main()
