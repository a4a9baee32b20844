"""Alternates the worker's timing of AlexNet with a hand-written one, in one process."""

import json
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dlmarks_worker.channel import Channel
from dlmarks_worker.host import prepare_process

PAIRS = 8
# AlexNet's convolutions as channels, kernel, stride, padding and whether a pool follows.
CONVOLUTIONS = (
    (64, 11, 4, 2, True),
    (192, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)
DENSE = ((9216, 4096), (4096, 4096), (4096, 1000))

# Gives the mean seconds of so many steps.
Loop = Callable[[int], float]


def read_job() -> dict[str, Any]:
    return json.loads(Path(sys.argv[1], "job.json").read_text())


def answer(**fields: object) -> None:
    Channel(Path(sys.argv[2])).send(status="verified", **fields)
    os._exit(0)


def compare(loop_for: Callable[[dict[str, Any], str], Loop]) -> None:
    """The loop is made second, so it has the same threads, precision and allocator."""
    job = read_job()
    prepare_process(job)
    from dlmarks_worker import seeded
    from dlmarks_worker.adapter import create_adapter
    from dlmarks_worker.timing import Timer

    adapter = create_adapter(job)
    adapter.load(seeded.random_batch(job["seed"], "timed", job["network"], job["batch"]))
    timer, loop = Timer(adapter.step, adapter.wait), loop_for(job, adapter.layout)
    timer.block(1)
    steps = timer.measure(0.5, 0.1)["steps_per_block"]
    loop(2 * steps)
    sides = {"ours": lambda: timer.block(steps) / steps, "theirs": lambda: loop(steps)}
    ratios = []
    for pair in range(PAIRS):
        seconds = {name: sides[name]() for name in sorted(sides, reverse=bool(pair % 2))}
        ratios.append(seconds["ours"] / seconds["theirs"])
    answer(ratio=statistics.median(ratios))
