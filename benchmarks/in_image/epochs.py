"""Times the worker's epochs on Fashion-MNIST in turns with those of a plain script."""

import importlib
import time
from typing import Any

from comparing import answer, read_job
from dlmarks_worker.host import prepare_process


def main() -> None:
    job = read_job()
    prepare_process(job)
    import numpy as np
    from dlmarks_worker.adapter import create_adapter
    from dlmarks_worker.data.fed import data_folder
    from dlmarks_worker.tasks.accuracy import Training

    def read(name: str, header: int) -> Any:
        return np.fromfile(data_folder() / f"{name}-ubyte", np.uint8, offset=header)

    job["schedule"] |= {"tests_per_epoch": 1, "rates": job["schedule"]["rates"][:1] * job["pairs"]}
    adapter = create_adapter(job)
    adapter.load_timed_batch()
    for call in (adapter.step, adapter.forward):
        adapter.wait(call())
    adapter.start_afresh(job["schedule"]["seed"], {})
    training = Training(adapter, job)

    def ours() -> float:
        training.run_epoch(len(training.tests))
        return training.tests[-1]["accuracy"]

    # The script comes second, so it has the same threads, precision and allocator.
    script = importlib.import_module(f"train_{job['framework']}")
    train, test = (
        (read(f"{n}-images-idx3", 16).reshape(-1, 28, 28, 1), read(f"{n}-labels-idx1", 8))
        for n in ("train", "t10k")
    )
    theirs = script.epoch_for(job)
    theirs([part[:256] for part in train], [part[:144] for part in test])  # compiles it
    sides = {"ours": ours, "theirs": lambda: theirs(train, test)}
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    accuracies = {}
    for pair in range(job["pairs"]):
        for name in sorted(sides, reverse=bool(pair % 2)):
            started = time.perf_counter()
            accuracies[name] = sides[name]()
            seconds[name].append(round(time.perf_counter() - started, 3))
    answer(seconds=seconds, accuracies=accuracies)


main()
