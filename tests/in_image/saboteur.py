"""The real worker with a fault planted. `faults.BY_BATCH` names the fault for each batch size."""

import json
import os
import signal
import subprocess
import sys
import time

import faults
from dlmarks_worker import main as worker


def layer(job, name):
    return next(node for node in job["network"]["layers"] if node["name"] == name)


def edit_kernel(name, edit):
    from dlmarks_worker import seeded

    real = seeded.weights

    def weights(seed, node):
        kernel, bias = real(seed, node)
        return [edit(kernel).copy() if name in (node["name"], None) else kernel, bias]

    seeded.weights = weights


def wrap_method(job, name, wrapper):
    import importlib

    adapter = importlib.import_module(f"dlmarks_worker.adapters.{job['framework']}.adapter").ADAPTER
    real = getattr(adapter, name)
    setattr(adapter, name, lambda self, *arguments: wrapper(self, real, *arguments))


def padding_shifted(job):
    layer(job, "conv3")["padding"] = [0, 2]


def kernel_flipped(job):
    edit_kernel("conv4", lambda kernel: kernel[:, :, ::-1, ::-1])


def wrong_pool_kind(job):
    layer(job, "pool5")["type"] = "average-pool"


def wrong_flatten_order(job):
    edit_kernel("fc6", lambda k: k.reshape(-1, 256, 6, 6).transpose(0, 2, 3, 1).reshape(k.shape))


def relu_missing(job):
    layer(job, "fc7")["activation"] = "none"


def relu_on_logits(job):
    layer(job, "logits")["activation"] = "relu"


def pools_shifted(job):
    for name in ("pool1", "pool2", "pool3", "pool4"):
        layer(job, name)["padding"] = [0, 1]


def branches_swapped(job):
    # Both have 64 channels, so every shape still fits.
    branches = layer(job, "inception4b")["branches"]
    branches[2], branches[3] = branches[3], branches[2]


def tf32_weights(job):
    edit_kernel(None, lambda k: ((k.view("u4") + 0x1000) & 0xFFFFE000).astype("u4").view("f4"))


def gradient_dropped(job):
    def build(self, real, job):
        real(self, job)
        self._weights["conv1.kernel"].register_hook(lambda gradient: gradient * 0)

    wrap_method(job, "__init__", build)


def gradient_missing(job):
    def gradients(self, real, outputs):
        return (pair for pair in real(self, outputs) if pair[0] != "conv1.bias")

    wrap_method(job, "gradients", gradients)


def half_batch_skipped(job):
    def load(self, real, batch):
        for values in batch:
            half = len(values) // 2
            values[half:] = values[:half]
        real(self, batch)

    wrap_method(job, "load", load)


def half_batch_skipped_backward(job):
    """The logits and the loss stay right; only the gradients come from half of the batch."""

    def build(self, real, job):
        real(self, job)
        loss, half = self._loss, job["batch"] // 2

        def of_half(logits, labels):
            part = loss(logits[:half], labels[:half])
            return part + (loss(logits, labels) - part).detach()

        self._loss = of_half

    wrap_method(job, "__init__", build)


def wrong_forward(job):
    def forward(self, real):
        outputs = real(self)
        return outputs._replace(logits=outputs.logits * 0)

    wrap_method(job, "forward", forward)


def retrace(job):
    def step(self, real):
        self._step.clear_cache()
        return real(self)

    wrap_method(job, "step", step)


def graph_error(job):
    import tensorflow as tf

    def loss(self, real, logits, labels):
        return real(self, tf.debugging.check_numerics(logits / 0, "the real cause"), labels)

    wrap_method(job, "_cross_entropy", loss)


def nan(job):
    edit_kernel("conv1", lambda kernel: kernel * float("nan"))


def crash(job):
    print("last words", flush=True)
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(job):
    """Deaf to polite signals, and with a child of its own."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)", faults.MARK])
    time.sleep(300)


def flood(job):
    for _ in range(400):
        os.write(1, b'{"status": "failed"} \xff\xfe' * 2000 + b"\n")


def out_of_memory(job):
    job["batch"] = 10**12


def on_the_gpu(job):
    job["device"] = "gpu"


def wrap_model_method(name, wrapper, kind="ADAPTER"):
    from dlmarks_worker.adapters.pytorch import model

    real = getattr(getattr(model, kind), name)
    setattr(
        getattr(model, kind),
        name,
        lambda self, *given, **named: wrapper(self, real, *given, **named),
    )


def model_gradient_dropped(job, factor=0):
    def build(self, real):
        real(self)
        kernels = [weight for weight in self._weights.values() if weight.dim() >= 2]
        kernels[len(kernels) // 2].register_hook(lambda gradient: gradient * factor)

    wrap_model_method("_build", build)


def model_gradient_reversed(job):
    model_gradient_dropped(job, factor=-1)


def model_half_batch_skipped(job):
    def outputs(self, real, inputs):
        half = real(self, [values[: len(values) // 2] for values in inputs])
        return self.program.changed(lambda t: __import__("torch").cat([t, t]), half)

    wrap_model_method("_outputs", outputs)


def model_half_batch_skipped_backward(job):
    def of_half(tensor):
        half = len(tensor) // 2
        doubled = 2 * tensor[:half] - tensor[:half].detach()
        return __import__("torch").cat([doubled, tensor[half:].detach()])

    wrap_model_method(
        "_outputs", lambda self, real, x: self.program.changed(of_half, real(self, x))
    )


def model_in_bf16(job):
    def outputs(self, real, inputs):
        with __import__("torch").autocast("cpu"):
            return real(self, inputs)

    wrap_model_method("_outputs", outputs)


def model_in_fp32(job):
    wrap_model_method("_outputs", lambda self, real, inputs: self._model(inputs))


def model_infers_as_it_trains(job):
    wrap_model_method("_set_training", lambda self, real, training: real(self, True))


def model_not_updated(job):
    wrap_model_method("control", lambda self, real, rate, dropout: real(self, 0, dropout))


def model_not_reduced(job):
    def train(self, real, *batch):
        with self._model.no_sync():
            return real(self, *batch)

    wrap_model_method("_train", train, "PARALLEL_ADAPTER")


def work(job, channel, real=worker._work):
    fault = json.loads(faults.BY_BATCH).get(str(job.get("batch")))
    # A reference is computed at batch 1 where none is cached, and later tests would inherit it.
    if fault and job["task"] != "reference":
        globals()[fault](job)
    real(job, channel)


worker._work = work
worker.main()
