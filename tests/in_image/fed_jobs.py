"""Stands in for the worker: does several jobs on real data, and notes every batch of a step.

A job's `slow` makes its loader's "decoding" or its "disk" take longer.
"""

import importlib
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
from dlmarks_worker import timing
from dlmarks_worker.data.batches import Batches
from dlmarks_worker.data.fed import FedAdapter
from dlmarks_worker.data.images import Images
from dlmarks_worker.tasks import image_folder

DELAY_S = 0.01


class Answer(dict):
    send = dict.update


def delayed(owner, name):
    real = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *all_: time.sleep(DELAY_S) or real(*all_))


def delayed_in_graph(owner, name):
    import tensorflow as tf

    def late(first, *rest, real=getattr(owner, name)):  # noqa: B008
        with tf.control_dependencies(
            [tf.py_function(lambda: time.sleep(DELAY_S) or 0, [], "int32")]
        ):
            return real(tf.identity(first), *rest)

    return mock.patch.object(owner, name, late)


def slowed(job):
    if job.get("slow") == "disk":
        yield delayed(Images, "read")
    if job.get("slow") == "decoding":
        yield from (delayed(Batches, "__getitem__"), delayed(Images, "decoded"))
    if job.get("slow") and job["framework"] == "tensorflow":
        from dlmarks_worker.adapters.tensorflow import fed

        yield from (delayed_in_graph(fed, "_prepared"), delayed_in_graph(fed, "_decoded"))


def noting(name, batches):
    def noted(adapter, batch, real=getattr(FedAdapter, name)):  # noqa: B008
        if len(batches) < 100:
            batches.append([np.asarray(part).tolist() for part in batch[:2]])
        return real(adapter, batch)

    return mock.patch.object(FedAdapter, name, noted)


def answer_to(job):
    os.environ["DLMARKS_DATA_FOLDER"] = job["data"]
    answer = Answer(trained=[], tested=[])
    with ExitStack() as stack:
        patches = [noting("step_on", answer["trained"]), noting("test_on", answer["tested"])]
        for patch in (*patches, *slowed(job)):
            stack.enter_context(patch)
        importlib.import_module("dlmarks_worker.tasks." + job["task"]).run(job, answer)
    return answer


# Most jobs have the same step, which JAX would otherwise compile for each.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path.cwd() / "compiled")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# As with a deep DLMARKS_HOME, it is too long for a socket.
tempfile.tempdir = tempfile.mkdtemp(prefix=100 * "x")
timing.BLOCK_S, image_folder._BLOCK_S = 0.01, 0.05
jobs = json.loads(Path(sys.argv[1], "job.json").read_text())
answers = {name: answer_to(job) for name, job in jobs.items()}
Path(sys.argv[2], "answer.json").write_text(json.dumps({"status": "verified", "answers": answers}))
os._exit(0)
