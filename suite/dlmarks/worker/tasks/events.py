"""Holding the timing loop against CUDA events."""

import math
from typing import List

from .. import seeded
from ..adapter import open_adapter
from ..channel import Channel
from ..messages import NetworkJob
from ..nvidia.cuda_driver import CudaDriver
from ..timing import Timer

_PAIRS = 5
# Short, so that a launch queue cannot fill up and do the waiting in the adapter's place.
_BLOCK_S = 0.05


def run(job: NetworkJob, channel: Channel) -> None:
    adapter = open_adapter(job, channel)
    driver = CudaDriver()
    adapter.load(seeded.random_batch(job["seed"], "timed", job["network"], job["batch"]))
    timer = Timer(adapter.step, adapter.wait)
    timer.block(3)
    channel.send(phase="timing")
    steps = math.ceil(_BLOCK_S / driver.event_seconds(lambda: timer.block(1)))
    host_s: List[float] = []
    event_s = [
        driver.event_seconds(lambda: host_s.append(timer.block(steps))) for _ in range(_PAIRS)
    ]
    channel.send(status="verified", host_s=host_s, event_s=event_s)
