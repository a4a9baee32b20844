"""The layers as tf.nn operations in NHWC.

Keras's layers call the same operations, but cannot pad explicitly without a copy.
"""

import math
from functools import partial
from typing import Any, List, Sequence, Tuple

import numpy as np
import tensorflow as tf

from ...messages import Json
from ...seeded import Array
from ..functional_llama import LlamaPass

# The entry of the state that holds 1 or 0, for dropout on or off.
DROPOUT_SWITCH = "dropout switch"

_ACTIVATIONS = {
    "relu": tf.nn.relu,
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "gelu": tf.nn.gelu,
    "gelu-tanh": partial(tf.nn.gelu, approximate=True),
    "silu": tf.nn.silu,
}


class TensorFlowPass(LlamaPass):
    activations = _ACTIVATIONS

    def cast(self, values: Any, kind: Any) -> Any:
        return tf.cast(values, kind)

    def conv(self, node: Json, values: Any) -> Any:
        kernel, *bias = self.weights_of(node)
        values = tf.nn.conv2d(values, kernel, node["stride"], _padding(node))
        return self._biased(values, bias[0]) if bias else values

    def max_pool(self, node: Json, values: Any) -> Any:
        return tf.nn.max_pool2d(values, node["kernel"], node["stride"], _padding(node))

    def average_pool(self, node: Json, values: Any) -> Any:
        return tf.nn.avg_pool2d(values, node["kernel"], node["stride"], "VALID")

    def flatten(self, node: Json, values: Any) -> Any:
        return tf.reshape(values, [-1, *node["output"]])

    to_tokens = flatten

    def dense(self, node: Json, values: Any) -> Any:
        tied = [self.tied_to(node)] if "tied" in node else []
        kernel, *bias = tied + self.weights_of(node)
        return self._affine(values, kernel, bias[0] if bias else None, transposed=bool(tied))

    def _affine(self, values: Any, kernel: Any, bias: Any, transposed: bool = False) -> Any:
        # One product over all tokens; a batched one would form a kernel gradient for each sample.
        rows = tf.reshape(values, [-1, values.shape[-1]]) if len(values.shape) > 2 else values
        rows = tf.matmul(rows, kernel, transpose_b=transposed)
        if bias is not None:
            rows = self._biased(rows, bias)
        return tf.reshape(rows, [*values.shape[:-1], -1]) if len(values.shape) > 2 else rows

    def _biased(self, values: Any, bias: Any) -> Any:
        is_safe = self.on_gpu or values.dtype == tf.float32
        return (tf.nn.bias_add if is_safe else _bias_add_with_wide_sum)(values, bias)

    def concat(self, node: Json, values: Any) -> Any:
        return tf.concat(self.alike([self.sequence(b, values) for b in node["branches"]]), -1)

    def batch_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        mean, variance = (statistic["name"] for statistic in node["statistics"])
        results = tf.raw_ops.FusedBatchNormV3(
            x=values,
            scale=gain,
            offset=bias,
            mean=self.state[mean],
            variance=self.state[variance],
            epsilon=node["epsilon"],
            exponential_avg_factor=node["momentum"],
            is_training=self.training,
        )
        if self.training:
            self.state.update({mean: results.batch_mean, variance: results.batch_variance})
        return results.y

    def layer_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        mean, variance = tf.nn.moments(values, [-1], keepdims=True)
        return tf.nn.batch_normalization(values, mean, variance, bias, gain, node["epsilon"])

    def lrn(self, node: Json, values: Any) -> Any:
        settings = (node[key] for key in ("radius", "offset", "alpha", "beta"))
        return tf.nn.local_response_normalization(values, *settings)

    def dropout(self, node: Json, values: Any) -> Any:
        if not self.training:
            return values
        # In 16 bits, neither the rate nor the random numbers would be fine enough.
        dropped = tf.nn.dropout(self.wide(values), node["rate"] * self.state[DROPOUT_SWITCH])
        return tf.cast(dropped, values.dtype)

    def embedding(self, node: Json, values: Any) -> Any:
        return tf.nn.embedding_lookup(self.weights_of(node)[0], values)

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        shape = [values.shape[0], node["units"]]
        hidden, cell = tf.ensure_shape(hidden, shape), tf.ensure_shape(cell, shape)
        if self.on_gpu:
            return cudnn_lstm(self.weights_of(node), values, hidden, cell, self.training)
        return _block_lstm(self.weights_of(node), values, hidden, cell)

    def zeros(self, shape: List[int]) -> Any:
        return tf.zeros(shape)

    def attention(self, node: Json, values: Any) -> Any:
        qkv_kernel, qkv_bias, kernel, bias = self.weights_of(node)
        (tokens, features), heads = node["input"], node["heads"]
        width = features // heads
        split = tf.reshape(
            self._affine(values, qkv_kernel, qkv_bias), [-1, tokens, 3, heads, width]
        )
        by_head = tf.reshape(tf.transpose(split, [2, 0, 3, 1, 4]), [3, -1, tokens, width])
        query, key, value = tf.unstack(by_head)
        # Keras has TensorFlow's only attention. This layer of it has no weights of its own.
        attend = tf.keras.layers.Attention(dtype=values.dtype.name)
        mixed = attend([query / math.sqrt(width), value, key], use_causal_mask=node["causal"])
        mixed = tf.transpose(tf.reshape(mixed, [-1, heads, tokens, width]), [0, 2, 1, 3])
        return self._affine(tf.reshape(mixed, values.shape), kernel, bias)

    def rms_norm(self, node: Json, values: Any) -> Any:
        squares = tf.reduce_mean(tf.square(values), -1, keepdims=True)
        return values * tf.math.rsqrt(squares + node["epsilon"]) * self.weights_of(node)[0]

    def project(self, values: Any, kernel: Any) -> Any:
        return self._affine(values, kernel, None, transposed=True)

    def reshape(self, values: Any, shape: Sequence[int]) -> Any:
        return tf.reshape(values, shape)

    def split(self, values: Any, sizes: List[int], axis: int) -> Sequence[Any]:
        return list(tf.split(values, sizes, axis))

    def join(self, parts: List[Any]) -> Any:
        return tf.concat(parts, -1)

    def at_position(self, table: Array) -> Any:
        rows = tf.constant(table.astype(np.float32))
        return rows if self.position is None else tf.gather(rows, self.position[None])

    def remember(self, name: str, key: Any, value: Any) -> Sequence[Any]:
        """Heads come before tokens from here on."""
        both = [tf.transpose(part, [0, 2, 1, 3]) for part in (key, value)]
        if self.cache is None:
            return both
        if self.position is None:
            self.cache[name] = both
            return both
        batch, _, heads, _ = key.shape
        places = np.pad(np.argwhere(np.ones((batch, heads))), [(0, 0), (0, 1)])
        places = tf.constant(places) + self.position * tf.constant([0, 0, 1], tf.int64)
        for variable, new in zip(self.cache[name], both):
            variable.scatter_nd_update(places, tf.reshape(new, [batch * heads, -1]))
        return [variable.read_value() for variable in self.cache[name]]

    def attend(self, query: Any, key: Any, value: Any) -> Any:
        """TensorFlow has no fused attention. A group's heads become rows of one product."""
        batch, tokens, heads, width = query.shape
        kv_heads, known = key.shape[1:3]
        rows = tf.reshape(tf.transpose(query, [0, 2, 1, 3]), [batch, kv_heads, -1, width])
        scores = tf.matmul(rows / math.sqrt(width), key, transpose_b=True)
        scores = tf.reshape(self.wide(scores), [-1, tokens, known])
        shares = self.narrow(tf.nn.softmax(scores + self.mask(known)))
        mixed = tf.matmul(tf.reshape(shares, [batch, kv_heads, -1, known]), value)
        return tf.transpose(tf.reshape(mixed, [batch, heads, tokens, width]), [0, 2, 1, 3])

    def mask(self, known: int) -> Any:
        places = tf.range(known, dtype=tf.int64)
        own = places[:, None] if self.position is None else self.position
        return tf.where(places <= own, 0.0, -math.inf)

    def class_token(self, node: Json, values: Any) -> Any:
        token = tf.broadcast_to(self.weights_of(node)[0], [values.shape[0], 1, values.shape[-1]])
        return tf.concat([token, self.wide(values)], axis=1)


class XlaPass(TensorFlowPass):
    """XLA compiles neither a pool with explicit padding nor TensorFlow's fused LSTMs."""

    def max_pool(self, node: Json, values: Any) -> Any:
        padding = _padding(node)
        if isinstance(padding, list):
            values, padding = tf.pad(values, padding, constant_values=-math.inf), "VALID"
        return tf.nn.max_pool2d(values, node["kernel"], node["stride"], padding)

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        kernel, recurrent, bias = self.weights_of(node)
        recurrent = tf.transpose(recurrent)
        projected = self._affine(tf.transpose(values, [1, 0, 2]), kernel, bias, transposed=True)

        def advance(state: Any, inputs: Any) -> Any:
            admit, forget, candidate, emit = tf.split(inputs + state[0] @ recurrent, 4, axis=-1)
            cell = tf.sigmoid(forget) * state[1] + tf.sigmoid(admit) * tf.tanh(candidate)
            return tf.sigmoid(emit) * tf.tanh(cell), cell

        shape = [values.shape[0], node["units"]]
        start = tf.ensure_shape(hidden, shape), tf.ensure_shape(cell, shape)
        hiddens, cells = tf.scan(advance, projected, start)
        return tf.transpose(hiddens, [1, 0, 2]), hiddens[-1], cells[-1]


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _bias_add_with_wide_sum(values: Any, bias: Any) -> Any:
    """On a CPU, BiasAddGrad sums in 16 bits and loses most of the gradient. Sum does not."""
    axes = list(range(len(values.shape) - 1))
    return tf.nn.bias_add(values, bias), lambda above: (above, tf.reduce_sum(above, axes))


def _block_lstm(weights: List[Any], values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
    """TensorFlow's fused LSTM for CPUs. Its V2 takes our gate order, but not its gradient."""

    def reordered(gates: Any) -> Any:
        admit, forget, candidate, emit = tf.split(gates, 4)
        return tf.concat([admit, candidate, forget, emit], 0)

    kernel, recurrent, bias = weights
    no_peephole = tf.zeros(hidden.shape[-1:])
    results = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.constant(values.shape[1], tf.int64),
        x=tf.transpose(values, [1, 0, 2]),
        cs_prev=cell,
        h_prev=hidden,
        w=tf.transpose(reordered(tf.concat([kernel, recurrent], 1))),
        wci=no_peephole,
        wcf=no_peephole,
        wco=no_peephole,
        b=reordered(bias),
        forget_bias=0.0,
        cell_clip=-1.0,
    )
    return tf.transpose(results.h, [1, 0, 2]), results.h[-1], results.cs[-1]


def cudnn_lstm(
    weights: List[Any], values: Any, hidden: Any, cell: Any, training: bool
) -> Sequence[Any]:
    """The operation that Keras's LSTM runs on a GPU, called in the same way."""
    # cuDNN takes one block, which ends with a second bias.
    parts = [tf.reshape(part, [-1]) for part in (*weights, tf.zeros(weights[-1].shape))]
    results = tf.raw_ops.CudnnRNNV3(
        input=values,
        input_h=hidden[:, None],
        input_c=cell[:, None],
        params=tf.concat(parts, 0),
        sequence_lengths=tf.fill([values.shape[0]], values.shape[1]),
        rnn_mode="lstm",
        is_training=training,
        time_major=False,
    )
    outputs = tf.reshape(results.output, [*values.shape[:2], hidden.shape[-1]])
    return (
        outputs,
        tf.reshape(results.output_h, hidden.shape),
        tf.reshape(results.output_c, cell.shape),
    )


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
