"""Copies between the host and each GPU, and between every two GPUs, one copy at a time."""

import statistics
from itertools import permutations
from typing import Any, Dict, List, Optional, Tuple

import torch

from ...channel import Channel
from ...messages import Json
from ...tasks.health import LinksJob
from .devices import HOST, open_confirmed, scrambled, timer_on, wait_for

_BYTES_ON_A_GPU, _BYTES_ON_A_CPU = 256 << 20, 16 << 20
_WORD = 8


def routes(gpus: int) -> List[Tuple[Optional[int], Optional[int]]]:
    """From and to, where None is the host."""
    ends: List[Optional[int]] = [None, *range(gpus)]
    return list(permutations(ends, 2))


def load(source: Any, target: Any, salt: int) -> None:
    source.copy_(scrambled(len(source), salt, source.device))
    target.zero_()


def wrong_words(target: Any, salt: int) -> Any:
    """The expected words are made where the copy arrived, so they have crossed no link."""
    return torch.count_nonzero(target != scrambled(len(target), salt, target.device))


def run(job: LinksJob, channel: Channel) -> None:
    devices = [open_confirmed(job, channel, index) for index in range(job["gpus"])]
    on_gpu = job["device"] == "gpu"
    words = (_BYTES_ON_A_GPU if on_gpu else _BYTES_ON_A_CPU) // _WORD
    buffers: Dict[Optional[int], Any] = {
        number: torch.empty(words, dtype=torch.int64, device=device)
        for number, device in enumerate(devices)
    }
    buffers[None] = torch.empty(words, dtype=torch.int64, device=HOST, pin_memory=on_gpu)
    copies: List[Json] = []
    planned = routes(job["gpus"])
    for salt, (start, end) in enumerate(planned):
        channel.send(phase="copying", health={"copies": copies, "current": [start, end]})
        found = _copied(buffers[start], buffers[end], salt, job["seconds"] / len(planned))
        copies.append(dict(found, source=start, target=end))
    channel.send(health={"copies": copies})


def _copied(source: Any, target: Any, salt: int, seconds: float) -> Json:
    ends = source.device, target.device
    load(source, target, salt)
    wait_for(*ends)
    timer = timer_on(lambda: target.copy_(source, non_blocking=True), *ends)
    timer.block(1)
    wrong = int(wrong_words(target, salt))
    target.zero_()
    wait_for(*ends)
    ms = statistics.median(timer.measure(0, seconds)["samples_ms"])
    wrong += int(wrong_words(target, salt))
    return {"gb_per_s": _WORD * len(source) / ms / 1e6, "wrong": wrong}
