"""Takes the adapters' GPU branches in a real framework that has only the CPU.

Each job names the function here that looks at it. Every job asks for a GPU.
"""

import importlib
import json
import os
import re
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
from dlmarks_worker import seeded
from dlmarks_worker.adapter import create_adapter
from dlmarks_worker.tasks.measure import measure_case
from dlmarks_worker.tasks.transfer import run as measure_transfer

# A second device, to and from which TensorFlow copies as it does for a GPU.
os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"
SECOND_DEVICE = "/device:XLA_CPU:0"
# The allocator that TensorFlow has on a GPU, which counts its peak.
os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
AUTOTUNING_BYTES = 200 << 20


class Answer(dict):
    send = dict.update


def module(name):
    return importlib.import_module("dlmarks_worker.adapters." + name)


def host_for_a_gpu(job, where, device=None):
    own = module(job["framework"] + ".adapter")

    def open_device(job):
        if job["framework"] == "tensorflow":
            own.configure(job)
            return device or own.HOST
        own.configure(job, "cpu")
        return own.jax.devices()[0]

    return mock.patch.object(module(where), "open_device", open_device)


def measured(job):
    """With a first step that takes far more memory than the others, as autotuning does."""
    answer = Answer()
    with host_for_a_gpu(job, job["framework"] + ".adapter"):
        adapter = create_adapter(job)
    compilations = []
    if job["framework"] == "tensorflow":
        with __import__("tensorflow").device(adapter.device):
            __import__("tensorflow").ones(AUTOTUNING_BYTES // 4)
        answer.send(peak_before=adapter.device_memory())
    else:
        monitoring, real = __import__("jax").monitoring, adapter.device_memory

        def device_memory():
            monitoring.register_event_duration_secs_listener(
                lambda event, seconds, **_: compilations.append(event)
            )
            return real()

        adapter.device_memory = device_memory
    with mock.patch.object(adapter, "device_of", return_value="gpu"):
        measure_case(adapter, job, answer)
    answer.send(layout=adapter.layout, other_options=adapter.other_options)
    answer.send(compiled_for_memory=[name for name in compilations if "backend_compile" in name])
    return dict(answer, variables=dict(os.environ))


def copied(job):
    answer = Answer()
    with host_for_a_gpu(job, job["framework"] + ".transfer"):
        measure_transfer(job, answer)
    return answer


def memory_of(tensor):
    """The tensor's own, where `numpy()` would give a copy."""
    values = tensor._numpy()
    address = values.__array_interface__["data"][0]
    return np.ctypeslib.as_array(
        (np.ctypeslib.ctypes.c_uint8 * values.nbytes).from_address(address)
    )


def tensorflow_copies(job):
    """A copy that really happens shows what its source holds now, in memory of its own."""
    payload = np.zeros(job["bytes"], np.uint8)
    with host_for_a_gpu(job, "tensorflow.transfer", SECOND_DEVICE):
        copier = module("tensorflow.transfer").COPIER(job, payload)
    if job["direction"] == "to-host":
        copies = [copier.copy() for _ in range(5)]
        return {"different": len({memory_of(copy).ctypes.data for copy in copies})}
    return five_copies(copier._source, copier.copy)


def tensorflow_feed(job):
    with host_for_a_gpu(job, "tensorflow.adapter"):
        adapter = create_adapter(job)
    adapter.device = SECOND_DEVICE
    adapter.load(seeded.random_batch(job["seed"], "timed", job["network"], job["batch"]))
    return five_copies(adapter._batch[0], lambda: adapter._fed()[0])


def five_copies(source, copy):
    arrived = set()
    for turn in range(5):
        memory_of(source)[:] = turn
        found = copy()
        assert "XLA_CPU" in found.backing_device
        arrived.add(found.numpy().tobytes())
    return {"different": len(arrived)}


def tensorflow_graph(job):
    adapter = module("tensorflow.rehearsal").TensorFlowRehearsal(job)
    graph = adapter.functions()[0].get_concrete_function(*adapter.batch(job)).graph
    operations = graph.get_operations()
    return {"operations": sorted({op.type for op in operations if "GPU:0" in op.device})}


def jax_program(job):
    rehearsal = module("jax.rehearsal")
    from jax._src.cudnn import fused_attention_stablehlo as attention

    # JAX's CPU build has no cuDNN to ask for its version.
    has_cudnn = mock.patch.object(attention, "check_cudnn_version", return_value=91002)
    with rehearsal._without_asking_the_driver(job) as patches:
        if job["has_cudnn"]:
            patches.enter_context(has_cudnn)
        adapter = rehearsal.JaxRehearsal(job)
        text = adapter.programs(job)[0].as_text()
    return {
        "calls": sorted(set(re.findall(r"custom_call @\"?([\w$]+)", text))),
        "precisions": sorted(set(re.findall(r"\b(HIGHEST|HIGH|DEFAULT)\b", text))),
        "has_fused_attention": "fmha" in text,
        **adapter.options,
    }


def pytorch_switches(job):
    import torch

    module("pytorch.settings").open_device(dict(job, device="cpu"))
    old = [torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32]
    new = [torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision]
    return {"switches": [*old, *new, torch.get_float32_matmul_precision()]}


def pytorch_choices(job):
    adapter = module("pytorch.rehearsal").PyTorchRehearsal(job)
    facts = {"settling_steps": adapter.settling_steps, "memory_method": adapter.memory_method}
    return dict(facts, **adapter.options)


answers = {}
for name, job in json.loads(Path(sys.argv[1], "job.json").read_text()).items():
    try:
        with mock.patch.dict(os.environ):
            answers[name] = globals()[job["look"]](job)
    except Exception:
        answers[name] = {"error": traceback.format_exc()}
Path(sys.argv[2], "answer.json").write_text(json.dumps({"status": "verified", "answers": answers}))
