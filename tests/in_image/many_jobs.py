"""Stands in for the worker: does many small jobs in one process, with faults where they ask.

A job's `built` is the network that the framework builds in place of the one that is verified.
Its `rounding` has PyTorch compute as a GPU would.
"""

import gc
import json
import os
import sys
import tempfile
import traceback
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
from dlmarks_worker import seeded
from dlmarks_worker.adapter import create_adapter
from dlmarks_worker.ceilings import measure_ceilings
from dlmarks_worker.observation import compute_reference
from dlmarks_worker.tasks.measure import measure_case, verify_case
from dlmarks_worker.tasks.reference import run as make_reference
from dlmarks_worker.tasks.transfer import run as measure_transfer


class Answer(dict):
    send = dict.update


def patched(adapter, name, wrapper):
    real = getattr(adapter, name)
    return mock.patch.object(adapter, name, lambda *args, **named: wrapper(real, *args, **named))


def gates_swapped():
    def weights(real, seed, node):
        values = real(seed, node)
        if node["type"] != "lstm":
            return values
        return [np.concatenate([np.split(v, 4)[gate] for gate in (0, 2, 1, 3)]) for v in values]

    return patched(seeded, "weights", weights)


def update_skipped(adapter):
    return patched(adapter, "control", lambda real, rate, dropout: real(0, dropout))


def dropout_skipped(adapter):
    """The layer works alone, but the step leaves it off."""

    def step(real):
        adapter.control(0, False)
        return real()

    return patched(adapter, "step", step)


def state_lost(adapter):
    def step(real):
        adapter._clear_carried_state(4)
        return real()

    return patched(adapter, "step", step)


def last_sample_wrong(adapter):
    """Of the first sample's repeats, whose logits are never sketched."""

    def to_host(real, tensor):
        values = real(tensor).copy()
        if values.ndim == 3:
            values[2] = values[3]
        return values

    return patched(adapter, "to_host", to_host)


def weights_not_restored(adapter):
    return patched(adapter, "restore", lambda real: None)


def last_sample_unlearnt(adapter):
    """PyTorch's logits and loss stay right, but no gradient comes from the last sample."""

    def loss(real, logits, labels):
        part = real(logits[:-1], labels[:-1])
        return part + (real(logits, labels) - part).detach()

    return patched(adapter, "_loss", loss)


def half_batch_skipped(adapter):
    def load(real, batch):
        for values in batch:
            half = len(values) // 2
            values[half:] = values[:half]
        real(batch)

    return patched(adapter, "load", load)


def half_batch_unlearnt(adapter):
    """PyTorch's logits and loss stay right, but the gradients come from half of the batch."""

    def loss(real, logits, labels):
        part = real(logits[: len(labels) // 2], labels[: len(labels) // 2])
        return part + (real(logits, labels) - part).detach()

    return patched(adapter, "_loss", loss)


def gradient_dropped(adapter):
    return adapter._parameters[0].register_hook(lambda gradient: gradient * 0)


def kernel_flipped(adapter):
    kernel = [p for p in adapter._parameters if p.dim() == 4 and p.shape[-1] > 1][-1]
    kernel.data = kernel.data.flip(2, 3)
    return ExitStack()


def wrong_flatten_order(adapter):
    (flatten,) = (part for part in adapter._model if type(part).__name__ == "Flatten")
    return patched(flatten, "forward", lambda real, images: real(images.permute(0, 2, 3, 1)))


def precision_ignored(adapter):
    return mock.patch.object(adapter, "half", None)


def precision_lowered(adapter):
    """Only where the probe looks, as a library's own switch might do to one kind of layer."""
    return patched(
        adapter,
        "products",
        lambda real, rows, images, kernel: real(
            rows, images.astype(np.float16).astype(np.float32), kernel
        ),
    )


def new_batch_size_while_timed(adapter):
    def forward(real):
        if adapter.was_timed:
            adapter._batch = tuple(tensor[:2] for tensor in adapter._batch)
        return real()

    def load(real, batch):
        adapter.was_timed = not np.array_equal(batch.inputs[0], batch.inputs[1])
        real(batch)

    patches = ExitStack()
    patches.enter_context(patched(adapter, "load", load))
    patches.enter_context(patched(adapter, "forward", forward))
    return patches


def settles_late(adapter):
    """As with CUDA graphs, whose third step is the first that runs as the timed ones do."""
    return mock.patch.object(adapter, "settling_steps", 2)


def wrong_once_settled(adapter):
    steps = count()

    def step(real):
        outputs = real()
        return outputs._replace(logits=outputs.logits * 2) if next(steps) >= 2 else outputs

    patches = ExitStack()
    patches.enter_context(settles_late(adapter))
    patches.enter_context(patched(adapter, "step", step))
    return patches


def cudnn_lstm_faked(adapter):
    """The GPU's path on a CPU, with JAX's own reference for cuDNN's layout in cuDNN's place."""
    from dlmarks_worker.adapters.jax import layers as jax_layers
    from jax.experimental import rnn

    def lstm(values, hidden, cell, packed, lengths, precision, dropout, **sizes):
        assert packed.size == rnn.get_num_params_in_lstm(**sizes)
        weights = rnn.unpack_lstm_weights(packed, **sizes)
        return rnn.lstm_ref(values, hidden, cell, *weights, lengths, dropout=dropout, **sizes)

    patches = ExitStack()
    patches.enter_context(mock.patch.object(rnn, "lstm", lstm))
    patches.enter_context(mock.patch.object(jax_layers, "_scanned_lstm", jax_layers.cudnn_lstm))
    return patches


def first_token_chosen(adapter):
    return patched(adapter, "chosen", lambda real: real() * 0)


def cache_left_empty(adapter):
    def step(real):
        outputs = real()
        for layer in adapter._layers:
            layer.keys.zero_(), layer.values.zero_()
        return outputs

    return patched(adapter, "step", step)


def position_goes_back_too_far(adapter):
    return mock.patch.object(adapter, "_first_decoded", 0)


def cuda_graph_faked(adapter):
    return __import__("replayed_graph").in_place_of_cudas(adapter)


def copy_damaged(job):
    module = __import__(f"dlmarks_worker.adapters.{job['framework']}.transfer", fromlist=["COPIER"])
    real = module.COPIER.read
    return mock.patch.object(module.COPIER, "read", lambda self, copied: real(self, copied)[::-1])


def train_for_long(adapter, job, answer):
    """The losses of the first and the last of many timed steps, and how many copies they made."""
    adapter.load_timed_batch()
    with mock.patch.object(adapter, "_to_device", wraps=adapter._to_device) as copies:
        losses = [float(adapter.to_host(adapter.step().loss)) for _ in range(job["steps"])]
    answer.send(losses=[losses[0], losses[-1]], copies=copies.call_count)


def work(job, answer, patches):
    fault = globals().get(job.get("fault"))
    if job["task"] == "transfer":
        if fault:
            patches.enter_context(fault(job))
        measure_transfer(job, answer)
        return
    if fault is gates_swapped:
        patches.enter_context(fault())
    if "llama_fault" in job:
        patches.enter_context(__import__("llama_faults").planted(job))
    if job["framework"] == "pytorch" and job.get("mode") == "compiled":
        # A process is meant for one network, and would stop compiling after a few.
        __import__("torch").compiler.reset()
    if job["task"] == "reference" and job["network"].get("is_decoder") and not job.get("whole"):
        make_reference(job, answer)
        return
    adapter = create_adapter(dict(job, network=job.get("built", job["network"])))
    answer.send(options=adapter.options)
    if fault and fault is not gates_swapped:
        patches.enter_context(fault(adapter))
    if "rounding" in job:
        patches.enter_context(__import__("rounding").as_on_a_gpu(job))
    if job["task"] == "reference":
        answer.send(reference=compute_reference(adapter, job))
    elif job["task"] == "measure":
        measure_case(adapter, job, answer)
    elif job["task"] == "ceilings":
        answer.send(status="verified", ceilings=measure_ceilings(adapter, job))
    elif job["task"] == "train":
        train_for_long(adapter, job, answer)
    else:
        complaint = verify_case(adapter, job, answer)
        answer.send(status="mismatch" if complaint else "verified", reason=complaint)
        answer.send(parameters=adapter.parameter_count(), layout=adapter.layout)


# Compiling is most of JAX's time here, and many jobs compile the same code.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
answers = {}
for name, job in json.loads(Path(sys.argv[1], "job.json").read_text()).items():
    answers[name] = Answer()
    try:
        with ExitStack() as patches:
            work(job, answers[name], patches)
    except Exception:
        answers[name].send(status="failed", reason=traceback.format_exc())
    gc.collect()  # a patched adapter refers to itself, and may hold gigabytes
Path(sys.argv[2], "answer.json").write_text(json.dumps({"status": "verified", "answers": answers}))
