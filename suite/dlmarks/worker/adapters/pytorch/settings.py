"""PyTorch's switches for a device, a precision, a layout and compiling."""

import os
from contextlib import ExitStack
from typing import Any, Callable, Optional

import torch

from ... import seeded
from ...adapter import CaseError, Unsupported, compile_cache
from ...messages import FrameworkJob, NetworkJob

_MAJOR_VERSION = int(torch.__version__.partition(".")[0])
_FIRST_WITH_TENSOR_CORES = 7


def open_device(job: FrameworkJob) -> Any:
    if job["device"] == "gpu" and not torch.cuda.is_available():
        raise CaseError("PyTorch sees no GPU")
    configure(job)
    return torch.device("cuda" if job["device"] == "gpu" else "cpu")


def configure(job: FrameworkJob) -> None:
    # As TensorFlow and XLA do. It comes first, so that the thread pool inherits it.
    torch.set_flush_denormal(True)
    torch.set_num_threads(job["threads"])
    torch.backends.cudnn.benchmark = True
    # oneDNN's switches are left alone: a CPU has no TF32 case.
    tf32 = job["precision"] == "tf32"
    # The old switches come first: torch.compile reads them, which raises if the new ones differ.
    if hasattr(torch.backends.cudnn, "allow_tf32"):
        torch.backends.cuda.matmul.allow_tf32 = tf32
        torch.backends.cudnn.allow_tf32 = tf32
    if hasattr(torch.backends, "fp32_precision"):
        name = "tf32" if tf32 else "ieee"
        torch.backends.cuda.matmul.fp32_precision = name
        torch.backends.cudnn.conv.fp32_precision = name
        torch.backends.cudnn.rnn.fp32_precision = name


def half_type(precision: str) -> Any:
    """None unless the precision is a mixed one."""
    name = {"bf16": "bfloat16", "fp16": "float16"}.get(precision)
    if name and not hasattr(torch, "autocast"):
        raise Unsupported(f"PyTorch {torch.__version__} has no torch.autocast")
    return getattr(torch, name) if name else None


def autocast(device: Any, half: Any) -> Any:
    return torch.autocast(device.type, half) if half else ExitStack()


def has_choice_of_layout(job: NetworkJob) -> bool:
    has_convolutions = bool(seeded.nodes_of(job["network"], "conv"))
    return has_convolutions and _MAJOR_VERSION >= 2 and job["precision"] != "fp64"


def faster_layout(job: NetworkJob) -> str:
    """oneDNN and tensor cores want channels last; cuDNN's fp32 kernels want them first."""
    if not has_choice_of_layout(job):
        return "NCHW"
    if job["device"] == "cpu":
        return "NHWC"
    has_tensor_cores = job["capability"][0] >= _FIRST_WITH_TENSOR_CORES
    return "NHWC" if has_tensor_cores and job["precision"] != "fp32" else "NCHW"


def can_use_cuda_graphs(job: NetworkJob) -> bool:
    """Not where the graph is in pieces, around an LSTM or an all-reduce."""
    is_whole = job["ranks"] == 1 and not seeded.nodes_of(job["network"], "lstm")
    return job["device"] == "gpu" and job["mode"] == "compiled" and is_whole


def compiled(function: Callable[..., Any], cuda_graphs: bool) -> Any:
    if _MAJOR_VERSION < 2:
        raise Unsupported(f"PyTorch {torch.__version__} has no torch.compile")
    cache: Optional[str] = compile_cache()
    if cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TRITON_CACHE_DIR=cache + "/triton")
    mode = "reduce-overhead" if cuda_graphs else "default"
    return torch.compile(function, dynamic=False, mode=mode)


def shares_compiled_code() -> bool:
    """Before 2.5, each module is compiled anew, and only the first few at all."""
    return tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 5)


def compiled_graphs() -> int:
    from torch._dynamo.utils import counters

    return int(counters["stats"]["unique_graphs"])
