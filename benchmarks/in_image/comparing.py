"""Times a hand-written AlexNet, alone or in turns with the worker's in one process."""

import json
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dlmarks_worker.channel import Channel
from dlmarks_worker.host import prepare_process, share_one_heap

PAIRS = 50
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
# From the job, and the way to write the loop.
LoopMaker = Callable[[dict[str, Any], dict[str, Any]], Loop]


def read_job() -> dict[str, Any]:
    return json.loads(Path(sys.argv[1], "job.json").read_text())


def answer(**fields: object) -> None:
    Channel(Path(sys.argv[2])).send(status="verified", **fields)
    os._exit(0)


def time_alone(loop_for: LoopMaker, job: dict[str, Any]) -> None:
    """In the way that the job names, and with nothing of dlmarks' but its allocator and threads."""
    os.environ.update(job["way"].get("variables", {}))
    if job["framework"] == "jax":
        share_one_heap()
    loop = loop_for(job, job["way"])
    loop(2)
    samples = [loop(1)]
    while sum(samples) < job["timing"]["step_s"]:
        samples.append(loop(1))
    answer(step={"samples_ms": [1e3 * seconds for seconds in samples]})


def compare(loop_for: LoopMaker) -> None:
    """The loop is made second, so it has the same threads, precision and allocator."""
    job = read_job()
    prepare_process(job)
    if "way" in job:
        time_alone(loop_for, job)
    from dlmarks_worker.adapter import create_adapter
    from dlmarks_worker.timing import Timer

    adapter = create_adapter(job)
    adapter.load_timed_batch()
    timer, loop = Timer(adapter.step, adapter.wait), loop_for(job, {"layout": adapter.layout})
    timer.block(1)
    steps = timer.measure(0.5, 0.1)["steps_per_block"]
    loop(2 * steps)
    sides = {"ours": lambda: timer.block(steps) / steps, "theirs": lambda: loop(steps)}
    ratios = []
    for pair in range(PAIRS):
        seconds = {name: sides[name]() for name in sorted(sides, reverse=bool(pair % 2))}
        ratios.append(seconds["ours"] / seconds["theirs"])
    answer(ratio=statistics.median(ratios))
