"""TensorFlow 2: the whole step, with its update, under one tf.function, which XLA may compile."""

import os
import zlib
from functools import partial
from typing import Any, Callable, Dict, Iterable, List, Optional, Tuple

import numpy as np
import tensorflow as tf

from ...adapter import Adapter, CaseError, Named, Outputs, compile_cache
from ...channels_last import ChannelsLast, move_channels_last
from ...messages import FrameworkJob, Json, NetworkJob
from ...seeded import Array, Batch
from ..functional import (
    CARRIED,
    cleared_state,
    node_named,
    probe_products,
    probe_weights,
    statistic_names,
)
from ..xla import offer_kernels, offer_layouts, set_xla_flags
from .layers import DROPOUT_SWITCH, TensorFlowPass, XlaPass
from .optimiser import Optimiser
from .switches import other_libraries

HOST = "/CPU:0"
_HALF_TYPES = {"bf16": tf.bfloat16, "fp16": tf.float16}


class TensorFlowAdapter(Adapter):
    layout = "NHWC"
    memory_method = "allocated"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self.device, self.half = self._open_device(job), _HALF_TYPES.get(self._precision)
        self._devices = self._devices_in_use()
        if self._compiles:
            offer_layouts(self, job)
            offer_kernels(self, job, "tensorflow", tf.__version__)
        elif not self._on_gpu:
            own = "oneDNN" if _cpu_blas() == "onednn" else "Eigen"
            self.options["library"] = job["options"].get("library", own)
            self.other_options += other_libraries(job, self.options["library"])
        if self._network.get("is_decoder"):
            self.options["attention"] = "xla" if self._compiles else "unfused"
        self._order = ChannelsLast(self._network)
        with tf.device(self.device):
            self._weights = {name: self._held(value) for name, value in self._seeded_weights()}
            self._optimiser = Optimiser(self._training, self._weights) if self._updates else None
            # Variables, since every argument of a tf.function costs time in Python at each call.
            self._rate = tf.Variable(0.0, trainable=False)
            self._state = {DROPOUT_SWITCH: tf.Variable(0.0, trainable=False)}
        self._put(self._seeded_state())
        self._make_functions()

    def _make_functions(self) -> None:
        self._step, self._forward = map(self._function, (self._training_step, self._inference))

    def _seeded_weights(self) -> Named:
        return self._order.weights(self._seed)

    def _held(self, weight: Any) -> Any:
        return tf.Variable(weight)

    def _open_device(self, job: NetworkJob) -> str:
        return open_device(job)

    def _devices_in_use(self) -> List[str]:
        return [self.device]

    def _function(self, work: Callable[..., Any]) -> Any:
        return tf.function(work, autograph=False, jit_compile=self._compiles or None)

    def _put(self, values: Iterable[Tuple[str, Array]]) -> None:
        with tf.device(self.device):
            for name, value in values:
                if name in self._state:
                    self._state[name].assign(value)
                else:
                    # The size of carried state follows the batch.
                    shape = [None, value.shape[1]] if name.endswith(CARRIED) else value.shape
                    self._state[name] = tf.Variable(value, trainable=False, shape=shape)

    def _pass(self, training: bool) -> TensorFlowPass:
        kind = XlaPass if self._compiles else TensorFlowPass
        return kind(self._weights, self._state, training, self._on_gpu, self.half)

    def _cross_entropy(self, logits: Any, labels: Any) -> Any:
        logits = tf.cast(logits, tf.float32)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return loss * labels.shape[1] if self._sums_tokens else loss

    def _inference(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        with tf.device(self.device):
            return self._inference_here(inputs, labels)

    def _inference_here(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        return self._loss_and_logits(inputs, labels, training=False)[:2]

    def _loss_and_logits(self, inputs: Any, labels: Any, training: bool) -> Tuple[Any, Any, Json]:
        """And the state that has changed."""
        run = self._pass(training)
        logits = run.sequence(self._network["layers"], inputs)
        changed = {
            name: run.state[name] for name, v in self._state.items() if run.state[name] is not v
        }
        return self._cross_entropy(logits, labels), logits, changed

    def _training_step(self, inputs: Any, labels: Any) -> Tuple[Any, Any, Json]:
        with tf.device(self.device):
            return self._training_here(inputs, labels)

    def _training_here(
        self, inputs: Any, labels: Any, combine: Callable[[Json], Json] = dict
    ) -> Tuple[Any, Any, Json]:
        with tf.GradientTape() as tape:
            loss, logits, changed = self._loss_and_logits(inputs, labels, training=True)
            for name, factor in self._training["l2"].items():
                loss += factor * tf.nn.l2_loss(self._weights[name])
        # An embedding's gradient is made dense, as in the other frameworks.
        scaled = tape.gradient(loss, self._weights, tf.constant(self._loss_scale))
        gradients = {name: tf.convert_to_tensor(g) for name, g in scaled.items() if g is not None}
        if self._loss_scale != 1:
            gradients = {name: value / self._loss_scale for name, value in gradients.items()}
        gradients = combine(gradients)
        for name, value in changed.items():
            self._state[name].assign(value, read_value=False)
        if self._optimiser:
            self._optimiser.update(gradients, self._rate.read_value())
        return loss, logits, gradients

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        # int32 tensors are always kept on the host.
        arrays = (move_channels_last(batch.inputs), batch.labels)
        with tf.device(HOST):
            return tuple(tf.constant(a, tf.int64 if a.dtype == np.int32 else None) for a in arrays)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return tuple(tf.nest.map_structure(partial(copy_to, self.device), batch))

    def _clear_carried_state(self, batch_size: int) -> None:
        self._put(cleared_state(self._network, batch_size).items())

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        return Outputs(*self._step(inputs, labels))

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        return Outputs(*self._forward(inputs, labels))

    def control(self, rate: float, dropout: bool) -> None:
        self._rate.assign(rate)
        self._state[DROPOUT_SWITCH].assign(float(dropout))

    def restore(self) -> None:
        self._put(self._seeded_state())
        if self._updates:
            for name, value in self._seeded_weights():
                self._weights[name].assign(value)

    def wait(self, outputs: Outputs) -> None:
        if self._on_gpu:
            tf.test.experimental.sync_devices()

    def to_host(self, tensor: Any) -> Array:
        return as_array(tensor)

    def own_weights(self) -> Named:
        return ((name, weight.numpy()) for name, weight in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        return ((name, gradient.numpy()) for name, gradient in outputs.gradients.items())

    def gradients(self, outputs: Outputs) -> Named:
        return self._order.restored(self.own_gradients(outputs))

    def statistics(self) -> Named:
        return ((name, self._state[name].numpy()) for name in statistic_names(self._network))

    def drop(self, name: str, values: Array) -> Array:
        node = node_named(self._network, name)
        with tf.device(self.device):
            return self._pass(training=True).layer(node, tf.constant(values)).numpy()

    def products(self, rows: Array, images: Array, kernel: Array) -> Dict[str, Array]:
        def probe(weights: Json, *inputs: Any) -> Json:
            return probe_products(TensorFlowPass(weights, {}, False, False, self.half), *inputs)

        with tf.device(self.device):
            found = self._function(probe)(probe_weights(kernel), rows, move_channels_last(images))
        return {layer: as_array(values) for layer, values in found.items()}

    def device_of(self, outputs: Outputs) -> str:
        return "gpu" if "GPU:" in outputs.logits.backing_device else "cpu"

    def reset_device_memory(self) -> None:
        for device in self._devices if self._on_gpu else ():
            tf.config.experimental.reset_memory_stats(device)

    def device_memory(self) -> Optional[int]:
        if not self._on_gpu:
            return None
        return max(int(tf.config.experimental.get_memory_info(d)["peak"]) for d in self._devices)

    def parameter_count(self) -> int:
        return sum(w.shape.num_elements() for w in self._weights.values() if w.trainable)

    def libraries(self) -> Json:
        versions = {"framework": tf.__version__}
        return versions if self._on_gpu else dict(versions, blas=_cpu_blas())

    def trace_count(self) -> int:
        return sum(f.experimental_get_tracing_count() for f in (self._step, self._forward))


def as_array(tensor: Any) -> Array:
    values = tensor.numpy()
    return values.astype(np.float32) if values.itemsize == 2 else values


def copy_to(device: str, tensor: Any) -> Any:
    """A copy that is made now, however often the tensor has been copied before."""
    with tf.device(tensor.backing_device):
        # tf.identity copies between devices, but shares the memory within one.
        if device in tensor.backing_device.replace("device:", ""):
            return tf.raw_ops.DeepCopy(x=tensor)
        # A tensor keeps each copy made of it, and hands that out again. A new handle has none.
        fresh = tf.identity(tensor)
    with tf.device(device):
        return tf.identity(fresh)


def _cpu_blas() -> Optional[str]:
    """TensorFlow turns oneDNN's operations on for some CPUs, and has no public way to ask."""
    try:
        from tensorflow.python.util._pywrap_util_port import IsMklEnabled
    except ImportError:
        return None
    return "onednn" if IsMklEnabled() else "eigen"


def configure(job: FrameworkJob) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(job["threads"])
    tf.config.threading.set_inter_op_parallelism_threads(min(job["threads"], 2))
    tf.config.experimental.enable_tensor_float_32_execution(job["precision"] == "tf32")
    set_xla_flags(job, "tensorflow", tf.__version__)
    if job["mode"] == "compiled" and compile_cache():
        # Its entries are not keyed by XLA's flags, so each set of them has a folder of its own.
        folder = f"{compile_cache()}/{zlib.crc32(os.environ.get('XLA_FLAGS', '').encode())}"
        flag = f'--tf_xla_persistent_cache_directory="{folder}"'
        os.environ["TF_XLA_FLAGS"] = f"{os.environ.get('TF_XLA_FLAGS', '')} {flag}"
    if job.get("shares_host_memory"):
        # TensorFlow would reserve nearly all of it at once.
        os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"


def open_device(job: FrameworkJob) -> str:
    configure(job)
    if job["device"] != "gpu":
        tf.config.set_visible_devices([], "GPU")
        return HOST
    if not tf.config.list_physical_devices("GPU"):
        raise CaseError("TensorFlow sees no GPU")
    return "/GPU:0"


ADAPTER = TensorFlowAdapter
