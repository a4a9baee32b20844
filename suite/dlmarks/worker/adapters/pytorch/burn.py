"""One matrix product, over and over. Every result is compared with the first, bit for bit."""

import math
import time
from typing import Any, List, Tuple

import numpy as np
import torch

from ...adapter import CaseError
from ...channel import Channel
from ...messages import Json
from ...observation import relative_error
from ...other_load import job_meter
from ...tasks.health import HealthJob
from .devices import open_confirmed, timer_on
from .settings import half_type

# The side of the result, and the length of its sums. Long sums keep the comparison's share small.
_ON_TENSOR_CORES, _ON_A_GPU, _ON_A_CPU = (4096, 32768), (4096, 8192), (512, 20480)
_POINTS = 120
_LEAST_POINT_S = 0.25
# The host waits for the device so often, which keeps its queue short.
_BLOCK_S = 0.25
_CHECKED, _PRODUCT_TOLERANCE = 256, 0.02


def shape_of(job: HealthJob) -> Tuple[int, int]:
    if job["device"] == "cpu":
        return _ON_A_CPU
    return _ON_A_GPU if job["precision"] == "fp32" else _ON_TENSOR_CORES


class Burner:
    def __init__(self, job: HealthJob, device: Any) -> None:
        side, length = shape_of(job)
        kind = half_type(job["precision"]) or torch.float32
        torch.manual_seed(0)
        # Random values draw the most power. These give results of about 1, which fp16 can hold.
        self.left, self.right = (
            torch.randn(shape, device=device, dtype=kind).mul_(length**-0.25)
            for shape in ((side, length), (length, side))
        )
        self.first = torch.mm(self.left, self.right)
        self.result = torch.empty_like(self.first)
        self.operations = 2 * side * side * length
        self.wrong = torch.zeros((), dtype=torch.int64, device=device)
        # As integers, a NaN equals itself and the two zeros differ.
        self._bits = self.result.view(torch.int64), self.first.view(torch.int64)

    def step(self) -> Any:
        torch.mm(self.left, self.right, out=self.result)
        # Counted on the device, so that the next product need not wait for the host.
        return self.wrong.add_(torch.ne(*self._bits).any())

    def first_error(self) -> float:
        """Of part of a row. A fault that never varies would pass the comparison of bits."""
        parts = self.left[0], self.right[:, :_CHECKED], self.first[0, :_CHECKED]
        row, right, found = (part.cpu().float().numpy() for part in parts)
        return relative_error(found, np.dot(row, right))


def run(job: HealthJob, channel: Channel) -> None:
    device = open_confirmed(job, channel)
    channel.send(phase="burning", health={"precision": job["precision"]})
    burner = Burner(job, device)
    if not burner.first_error() <= _PRODUCT_TOLERANCE:
        raise CaseError("the first matrix product is wrong")
    timer, meter = timer_on(burner.step, device), job_meter()
    steps = math.ceil(_BLOCK_S / min(timer.block(1), timer.block(1)))
    point_s = max(job["seconds"] / _POINTS, _LEAST_POINT_S)
    if meter:
        meter.start()
    started, clock = time.time(), time.monotonic()
    curve: List[Tuple[float, float]] = []
    found: Json = {"precision": job["precision"], "started": started, "products": 2}
    while time.monotonic() - clock < job["seconds"]:
        blocks = [timer.block(steps)]
        while sum(blocks) < point_s:
            blocks.append(timer.block(steps))
        tflops = burner.operations * steps * len(blocks) / sum(blocks) / 1e12
        curve.append((round(time.monotonic() - clock, 2), tflops))
        found["products"] += steps * len(blocks)
        found.update(wrong=int(burner.wrong), tflops=curve)
        channel.send(health=found)
    channel.send(health=dict(found, other_load=meter.stop() if meter else None))
