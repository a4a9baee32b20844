"""One of the loads of `dlmarks accept`. Each is a module of the framework's folder.

A load sends `health` as soon as it has its device, and again as it proceeds. So a failure with no
`health` says nothing against the hardware.
"""

from typing import List

from ..adapter import adapter_module
from ..channel import Channel
from ..messages import FrameworkJob


class HealthJob(FrameworkJob):
    # "burn", "memory", "links" or "collectives".
    load: str
    seconds: float


class MemoryJob(HealthJob):
    # The most that may be taken of the host's memory, where that is the device's too.
    host_bytes: int


class LinksJob(HealthJob):
    gpus: int


class CollectivesJob(HealthJob):
    # Each round is a list of pairs of ranks, which are timed at once.
    rounds: List[List[List[int]]]
    # A collective that takes longer has hung.
    patience_s: float


def run(job: HealthJob, channel: Channel) -> None:
    channel.send(phase="starting")
    adapter_module(job, job["load"], "has no " + job["load"] + " check").run(job, channel)
    channel.send(status="verified", reason=None)
