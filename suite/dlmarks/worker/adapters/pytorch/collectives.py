"""All-reduce, all-gather and reduce-scatter through torch.distributed, timed and checked."""

import os
import statistics
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Tuple

import torch
from torch import distributed

from ...channel import Channel
from ...messages import Json
from ...nvidia import nccl_log
from ...tasks.health import CollectivesJob, HealthJob
from ...watchdog import Watchdog
from .devices import open_confirmed, timer_on
from .parallel import join_ranks

ALL_REDUCE = "all-reduce"
# Of the whole buffer. The last is large enough to show what the links can carry.
_SIZES_ON_GPUS = (1 << 10, 1 << 15, 1 << 20, 1 << 25, 1 << 30)
_SIZES_ON_CPUS = (1 << 12, 1 << 18, 1 << 24)
_FLOAT = 4
# Every sum of these is a whole number that fp32 holds exactly, in whatever order it is added.
_PERIOD = 251
# A node may load its framework from a cold disk long after another.
_JOINING_S = 600
# Newer versions have renamed them.
_GATHER, _SCATTER = (
    next(name for name in names if hasattr(distributed, name))
    for names in (
        ("all_gather_single", "all_gather_into_tensor"),
        ("reduce_scatter_single", "reduce_scatter_tensor"),
    )
)


class Exchange:
    """One size of buffer in one group of ranks. Each collective gives the tensor that it wrote."""

    def __init__(self, size: int, group: Any, device: Any) -> None:
        self._group, self._device = group, device
        self._rank, self.ranks = distributed.get_rank(group), distributed.get_world_size(group)
        self._piece = size // _FLOAT // self.ranks
        self._pattern = torch.arange(self._piece, device=device).remainder_(_PERIOD).float() + 1
        self.whole = torch.empty(self.ranks * self._piece, device=device)
        self._own = torch.empty_like(self._pattern)
        self.calls: Dict[str, Callable[[], Any]] = {
            ALL_REDUCE: self._all_reduce,
            "all-gather": self._all_gather,
            "reduce-scatter": self._reduce_scatter,
        }

    def _all_reduce(self) -> Any:
        distributed.all_reduce(self.whole, group=self._group)
        return self.whole

    def _all_gather(self) -> Any:
        getattr(distributed, _GATHER)(self.whole, self._own, group=self._group)
        return self.whole

    def _reduce_scatter(self) -> Any:
        getattr(distributed, _SCATTER)(self._own, self.whole, group=self._group)
        return self._own

    def fill(self, name: str) -> Any:
        """Gives the inputs their values, and returns what the result must be."""
        # Each piece is another multiple of the pattern, so that none can stand in for another.
        multiples = torch.arange(1, self.ranks + 1, device=self._device).float()
        pieces = torch.outer(multiples, self._pattern)
        if name == "all-gather":
            self.whole.zero_()
            self._own.copy_(pieces[self._rank])
            return pieces.flatten()
        self._own.zero_()
        torch.add(pieces.flatten(), self._rank, out=self.whole)
        sums = pieces.mul_(self.ranks).add_(sum(range(self.ranks)))
        return sums.flatten() if name == ALL_REDUCE else sums[self._rank]

    def wrong_in_one_call(self, name: str) -> Any:
        expected = self.fill(name)
        return torch.count_nonzero(self.calls[name]() != expected)

    def slowest(self, seconds: float) -> float:
        longest = torch.tensor([seconds], device=self._device)
        distributed.all_reduce(longest, distributed.ReduceOp.MAX, group=self._group)
        return float(longest)

    def measure(self, name: str, seconds: float) -> Json:
        wrong = int(self.wrong_in_one_call(name))
        expected = self.fill(name)
        if name == ALL_REDUCE:
            # In place, any other values would overflow. A wrong one stays in all later sums.
            self.whole.zero_()
            expected.zero_()
        timer = timer_on(self.calls[name], self._device, agree=self.slowest)
        samples = timer.measure(0, seconds)
        wrong += int(torch.count_nonzero(timer.last != expected))
        wrong += int(self.wrong_in_one_call(name))
        size, ms = _FLOAT * len(self.whole), statistics.median(samples["samples_ms"])
        return {
            "collective": name,
            "bytes": size,
            "ms": ms,
            "bus_gb_per_s": bus_factor(name, self.ranks) * size / ms / 1e6,
            "wrong": wrong,
            "other_load": samples["other_load"],
        }


def bus_factor(name: str, ranks: int) -> float:
    """As nccl-tests' doc/PERFORMANCE.md defines it."""
    return (2 if name == ALL_REDUCE else 1) * (ranks - 1) / ranks


def sizes_of(job: HealthJob) -> Tuple[int, ...]:
    return _SIZES_ON_GPUS if job["device"] == "gpu" else _SIZES_ON_CPUS


class _Position:
    """How far this rank has got. In a hang, the one that is behind has held up the others."""

    def __init__(self) -> None:
        self._now: Tuple[int, Any] = (0, None)

    def enter(self, group: Any) -> None:
        self._now = (self._now[0] + 1, group)

    def __call__(self) -> List[int]:
        stage, group = self._now
        return [stage, group._get_sequence_number_for_group() if group else 0]


def run(job: CollectivesJob, channel: Channel) -> None:
    on_gpu = job["device"] == "gpu"
    log = nccl_log.divert(job["rank"]) if on_gpu else None
    device = open_confirmed(job, channel, job["local_rank"])
    position, sizes = _Position(), sizes_of(job)
    found: Json = {"timings": [], "pairs": [], "link_mbit": _link_mbit()}
    each_s = job["seconds"] / (3 * len(sizes) + len(job["rounds"]))
    with Watchdog(channel, found, position, _JOINING_S) as watchdog, nccl_log.shown(log):
        watchdog.phase = "joining the other ranks"
        join_ranks(job, "nccl" if on_gpu else "gloo")
        groups = [{tuple(p): distributed.new_group(p) for p in pairs} for pairs in job["rounds"]]
        watchdog.patience_s = job["patience_s"]
        everyone = distributed.group.WORLD
        for size in sizes:
            exchange = Exchange(size, everyone, device)
            for name in exchange.calls:
                watchdog.phase = f"in {name} of {size} bytes"
                position.enter(everyone)
                found["timings"].append(exchange.measure(name, each_s))
            found["transport"] = nccl_log.transport(log) if log else "TCP sockets (Gloo)"
            found["network"] = nccl_log.network(log) if log else None
        del exchange
        for groups_of_round in groups:
            watchdog.phase = "in all-reduce between two ranks"
            position.enter(everyone)
            Exchange(sizes[0], everyone, device).slowest(0)  # so that no round overlaps another
            pair = next((pair for pair in groups_of_round if job["rank"] in pair), None)
            position.enter(groups_of_round[pair] if pair else None)
            if pair:
                exchange = Exchange(sizes[-1], groups_of_round[pair], device)
                found["pairs"].append(dict(exchange.measure(ALL_REDUCE, each_s), ranks=pair))
                del exchange
        # The first rank may hold the store that the others still need.
        position.enter(everyone)
        Exchange(sizes[0], everyone, device).slowest(0)


def _link_mbit() -> Optional[int]:
    """The speed of the interface that leads to the other node, if it has one."""
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "lo")
    try:
        speed = int(Path("/sys/class/net", interface, "speed").read_text())
    except (OSError, ValueError):
        return None
    return speed if speed > 0 else None
