"""Stands in for the worker: does many small jobs on the same ranks, with faults where they ask."""

import importlib
import json
import os
import sys
import tempfile
import traceback
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from dlmarks_worker.channel import Channel
from dlmarks_worker.rank_processes import needs_processes, run_ranks

STRATEGIES = []


class Answer(dict):
    send = dict.update


def plant(job, patches):
    module = importlib.import_module(f"dlmarks_worker.adapters.{job['framework']}.parallel")
    if job["framework"] == "tensorflow":
        # A second strategy would reuse the first one's keys for its collectives.
        module._open_devices(job)
        STRATEGIES[:] = STRATEGIES or [module.tf.distribute.MirroredStrategy(["/CPU:0", "/CPU:1"])]
        shared = mock.patch.object(module.tf.distribute, "MirroredStrategy")
        patches.enter_context(shared).return_value = STRATEGIES[0]
    if job.get("fault") != "no all-reduce":
        return
    if job["framework"] == "pytorch":
        real = module.DistributedDataParallel

        def unsynchronised(*arguments, **named):
            model = real(*arguments, **named)
            model.require_backward_grad_sync = False
            return model

        patches.enter_context(mock.patch.object(module, "DistributedDataParallel", unsynchronised))
    else:
        patches.enter_context(mock.patch.object(module, "all_reduce", lambda gradients: gradients))


def work(job, answer):
    import numpy as np
    from dlmarks_worker import seeded
    from dlmarks_worker.adapter import create_adapter
    from dlmarks_worker.tasks.measure import verify_case

    adapter = create_adapter(job)
    complaint = verify_case(adapter, job, answer)
    answer.send(status="mismatch" if complaint else "verified", reason=complaint)
    if job.get("looks_closer"):
        adapter.load(seeded.known_batch(job["seed"], job["network"], [job["batch"], 0]))
        halves = np.split(adapter.to_host(adapter.step().logits), 2)
        answer.send(same_masks=bool(np.array_equal(*halves)))
        adapter.control(0, False)
        for name, step in (("step", adapter.step), ("local_step", adapter.local_step)):
            adapter.load(seeded.known_batch(job["seed"], job["network"], job["expected"]["counts"]))
            answer[name] = sum(float(abs(g).sum()) for _, g in adapter.gradients(step()))


def serve(own, channel):
    answers, folder = {}, Path(tempfile.gettempdir())
    for number, (name, job) in enumerate(own["jobs"].items()):
        answers[name] = Answer()
        (folder / str(number)).mkdir(exist_ok=True)
        tempfile.tempdir = str(folder / str(number))
        try:
            with ExitStack() as patches:
                plant(job, patches)
                work(dict(job, rank=own.get("rank"), local_rank=own.get("rank")), answers[name])
        except Exception:
            answers[name].send(status="failed", reason=traceback.format_exc())
        if needs_processes(own):
            sys.modules["torch"].distributed.destroy_process_group()
    channel.send(status="verified", answers=answers, peak_memory=0)


os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
whole = json.loads(Path(sys.argv[1], "job.json").read_text())
if needs_processes(whole):
    sys.exit(run_ranks(whole, Path(sys.argv[2]), serve))
serve(whole, Channel(Path(sys.argv[2])))
