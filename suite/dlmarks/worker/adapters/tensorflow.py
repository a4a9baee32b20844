"""TensorFlow 2: tf.nn operations in NHWC under tf.function.

Keras's layers call the same operations, but cannot pad explicitly without a copy.
"""

import math
from typing import Any, Iterator, Sequence, Tuple

import tensorflow as tf

from ..adapter import Adapter, CaseError, Outputs
from ..channels_last import ChannelsLast, move_channels_last
from ..seeded import Array, Batch, Json


class TensorFlowAdapter(Adapter):
    layout = "NHWC"

    def __init__(self, job: Json) -> None:
        self._on_gpu = job["device"] == "gpu"
        _configure(job["threads"], self._on_gpu)
        self._device = "/GPU:0" if self._on_gpu else "/CPU:0"
        self._layers = job["network"]["layers"]
        self._order = ChannelsLast(job["network"])
        with tf.device(self._device):
            self._weights = {
                name: tf.Variable(value) for name, value in self._order.weights(job["seed"])
            }
        self._step = tf.function(self._loss_and_gradients, autograph=False)
        self._forward = tf.function(self._loss, autograph=False)

    def _loss(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        with tf.device(self._device):
            logits = self._sequence(self._layers, inputs)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            return tf.reduce_mean(losses), logits

    def _loss_and_gradients(self, inputs: Any, labels: Any) -> Tuple[Any, Any, Any]:
        with tf.device(self._device):
            with tf.GradientTape() as tape:
                loss, logits = self._loss(inputs, labels)
            return loss, logits, tape.gradient(loss, self._weights)

    def _sequence(self, layers: Sequence[Json], values: Any) -> Any:
        for node in layers:
            values = self._layer(node, values)
        return values

    def _layer(self, node: Json, values: Any) -> Any:
        kind = node["type"]
        if kind == "max-pool":
            return tf.nn.max_pool2d(values, node["kernel"], node["stride"], _padding(node))
        if kind == "average-pool":
            return tf.nn.avg_pool2d(values, node["kernel"], node["stride"], "VALID")
        if kind == "flatten":
            return tf.reshape(values, [-1, *node["output"]])
        if kind == "concat":
            return tf.concat([self._sequence(branch, values) for branch in node["branches"]], -1)
        kernel, bias = (self._weights[weight["name"]] for weight in node["weights"])
        if kind == "conv":
            values = tf.nn.conv2d(values, kernel, node["stride"], _padding(node))
        else:
            values = tf.matmul(values, kernel)
        values = tf.nn.bias_add(values, bias)
        return tf.nn.relu(values) if node["activation"] == "relu" else values

    def load(self, batch: Batch) -> None:
        with tf.device(self._device):
            # tf.constant may stay on the host; tf.identity makes the copy.
            self._inputs = tf.identity(tf.constant(move_channels_last(batch.inputs)))
            # int32 tensors are always kept on the host.
            self._labels = tf.identity(tf.constant(batch.labels, tf.int64))
        self._synchronise()

    def step(self) -> Outputs:
        return Outputs(*self._step(self._inputs, self._labels))

    def forward(self) -> Outputs:
        return Outputs(*self._forward(self._inputs, self._labels))

    def wait(self, outputs: Outputs) -> None:
        self._synchronise()

    def _synchronise(self) -> None:
        if self._on_gpu:
            tf.test.experimental.sync_devices()

    def to_host(self, tensor: Any) -> Array:
        return tensor.numpy()

    def gradients(self, outputs: Outputs) -> Iterator[Tuple[str, Array]]:
        found = outputs.gradients.items()
        return self._order.restored((name, g.numpy()) for name, g in found if g is not None)

    def device_of(self, outputs: Outputs) -> str:
        return "gpu" if "GPU:" in outputs.logits.backing_device else "cpu"

    def parameter_count(self) -> int:
        return sum(w.shape.num_elements() for w in self._weights.values() if w.trainable)

    def libraries(self) -> Json:
        return {"framework": tf.__version__}

    def trace_count(self) -> int:
        return sum(f.experimental_get_tracing_count() for f in (self._step, self._forward))


def _padding(node: Json) -> Any:
    """SAME or VALID where that is exactly what is asked: those reach the fastest kernels."""
    before, after = node["padding"]
    if before == after == 0:
        return "VALID"
    if all(_same_padding(node, side) == (before, after) for side in node["input"][1:]):
        return "SAME"
    return [[0, 0], [before, after], [before, after], [0, 0]]


def _same_padding(node: Json, side: int) -> Tuple[int, int]:
    stride = node["stride"]
    total = max((math.ceil(side / stride) - 1) * stride + node["kernel"] - side, 0)
    return total // 2, total - total // 2


def _configure(threads: int, on_gpu: bool) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2))
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if not on_gpu:
        tf.config.set_visible_devices([], "GPU")
    elif not tf.config.list_physical_devices("GPU"):
        raise CaseError("TensorFlow sees no GPU")


ADAPTER = TensorFlowAdapter
