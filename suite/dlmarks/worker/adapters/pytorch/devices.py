"""All that the loads of `dlmarks accept` ask of a device, apart from operations on tensors."""

from typing import Any, Callable, Optional

import torch

from ...channel import Channel
from ...messages import FrameworkJob
from ...nvidia.identity import confirm_gpus
from ...other_load import job_meter
from ...timing import Timer
from .settings import open_device

HOST = torch.device("cpu")


def open_confirmed(job: FrameworkJob, channel: Channel, index: int = 0) -> Any:
    """One of the job's devices, once CUDA has confirmed that it is the one that was asked for."""
    device = open_device(job)
    if job["device"] == "gpu":
        device = torch.device("cuda", index)
        torch.cuda.set_device(device)
    torch.zeros(1, device=device)
    if job.get("gpu_uuid"):
        confirm_gpus(job["gpu_uuid"], index)
    channel.send(libraries={"framework": str(torch.__version__)})
    return device


def wait_for(*devices: Any) -> None:
    for device in devices:
        if device.type == "cuda":
            torch.cuda.synchronize(device)


def free_bytes(device: Any) -> Optional[int]:
    """None on a CPU."""
    return int(torch.cuda.mem_get_info(device)[0]) if device.type == "cuda" else None


def timer_on(
    call: Callable[[], Any], *devices: Any, agree: Callable[[float], float] = float
) -> "Timer[Any]":
    return Timer(call, lambda _: wait_for(*devices), agree=agree, meter=job_meter())


def scrambled(words: int, salt: int, device: Any) -> Any:
    """64-bit words that differ with their place and with the salt, and use all their bits."""
    return torch.arange(salt, salt + words, device=device).mul_(0x2545F4914F6CDD1D)
