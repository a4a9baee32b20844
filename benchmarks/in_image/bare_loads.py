"""The worker, with each load of `dlmarks accept` run in turns with a bare loop of its operation."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from dlmarks_worker import main as worker
from dlmarks_worker.channel import Channel

PAIRS = 12
# Gives a rate.
Side = Callable[[], float]


def bare_seconds(call: Callable[[], Any], device: Any, steps: int) -> float:
    """Of one call."""
    from dlmarks_worker.adapters.pytorch.devices import wait_for

    call()
    wait_for(device)
    started = time.perf_counter()
    for _ in range(steps):
        call()
    wait_for(device)
    return (time.perf_counter() - started) / steps


def burn(job: dict[str, Any], channel: Channel) -> tuple[Side, Side, str]:
    import torch
    from dlmarks_worker.adapters.pytorch import burn, devices, settings

    device, (side, length) = devices.open_confirmed(job, channel), burn.shape_of(job)
    kind = settings.half_type(job["precision"]) or torch.float32
    left = torch.randn(side, length, device=device, dtype=kind) * length**-0.25
    right = torch.randn(length, side, device=device, dtype=kind) * length**-0.25
    result = left @ right

    def product() -> None:
        torch.mm(left, right, out=result)

    def ours() -> float:
        burn.run(job, channel)
        return statistics.harmonic_mean(rate for _, rate in channel.answer["health"]["tflops"])

    steps = max(int(job["seconds"] / bare_seconds(product, device, 2)), 2)
    return (
        ours,
        lambda: 2 * side * side * length / bare_seconds(product, device, steps) / 1e12,
        "TFLOP/s",
    )


def collectives(job: dict[str, Any], channel: Channel) -> tuple[Side, Side, str]:
    import torch
    from dlmarks_worker.adapters.pytorch import collectives, devices, parallel
    from torch import distributed

    device = devices.open_confirmed(job, channel, job["local_rank"])
    parallel.join_ranks(job, "nccl" if job["device"] == "gpu" else "gloo")
    size, ranks = collectives.sizes_of(job)[-1], job["ranks"]
    exchange = collectives.Exchange(size, distributed.group.WORLD, device)
    values = torch.zeros(size // 4, device=device)
    steps = max(int(1e3 * job["seconds"] / exchange.measure("all-reduce", 0)["ms"]), 2)

    def bare() -> float:
        seconds = bare_seconds(lambda: distributed.all_reduce(values), device, steps)
        return 2 * (ranks - 1) / ranks * size / seconds / 1e9

    return lambda: exchange.measure("all-reduce", job["seconds"])["bus_gb_per_s"], bare, "GB/s"


def compare(job: dict[str, Any], channel: Channel) -> None:
    ours, bare, unit = {"burn": burn, "collectives": collectives}[job["load"]](job, channel)
    rates: dict[Side, list[float]] = {ours: [], bare: []}
    for pair in range(PAIRS):
        for side in (bare, ours) if pair % 2 else (ours, bare):
            rates[side].append(side())
    ratio = statistics.median(a / b for a, b in zip(rates[ours], rates[bare], strict=True))
    note = " over ".join(f"{statistics.median(own):.3g}" for own in rates.values())
    channel.send(status="verified", health={"ratio": ratio, "note": f"{note} {unit}"})


worker._work = compare
worker.main()
