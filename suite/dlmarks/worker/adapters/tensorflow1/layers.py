"""The layers as TensorFlow 1's tf.nn operations in NHWC."""

import math
from typing import Any, List, Optional, Sequence, Set

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_nn_ops

from ...messages import Json
from ..functional import Pass
from .weights import fused_kernel_name

# The entry of the state that holds 1 or 0, for dropout on or off.
DROPOUT_SWITCH = "dropout switch"
_CONV_TAKES_PADDING = tuple(map(int, tf.__version__.split(".")[:2])) >= (1, 14)


def _gelu(values: Any) -> Any:
    return 0.5 * values * (1 + tf.erf(values * math.sqrt(0.5)))


def _gelu_tanh(values: Any) -> Any:
    cubic = values * (1 + 0.044715 * tf.square(values))
    return 0.5 * values * (1 + tf.tanh(math.sqrt(2 / math.pi) * cubic))


_ACTIVATIONS = {
    "relu": tf.nn.relu,
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "gelu": _gelu,
    "gelu-tanh": _gelu_tanh,
}


class TensorFlow1Pass(Pass):
    activations = _ACTIVATIONS

    def __init__(self, weights: Json, state: Json, training: bool, on_gpu: bool) -> None:
        super().__init__(weights, state, training, on_gpu)
        self.extra_work: Set[str] = set()

    def conv(self, node: Json, values: Any) -> Any:
        kernel, *bias = self.weights_of(node)
        padding: Any = _named_padding(node)
        if not padding and _CONV_TAKES_PADDING:
            padding = _margins(node)
        elif not padding:
            self.extra_work.add("pads before a convolution")
            values, padding = tf.pad(values, _margins(node)), "VALID"
        values = tf.nn.conv2d(values, kernel, _square(node["stride"]), padding)
        return tf.nn.bias_add(values, bias[0]) if bias else values

    def max_pool(self, node: Json, values: Any) -> Any:
        padding = _named_padding(node)
        if not padding:
            self.extra_work.add("pads before a pool")
            values, padding = tf.pad(values, _margins(node), constant_values=-np.inf), "VALID"
        return tf.nn.max_pool(values, _square(node["kernel"]), _square(node["stride"]), padding)

    def average_pool(self, node: Json, values: Any) -> Any:
        return tf.nn.avg_pool(values, _square(node["kernel"]), _square(node["stride"]), "VALID")

    def flatten(self, node: Json, values: Any) -> Any:
        return tf.reshape(values, [-1, *node["output"]])

    to_tokens = flatten

    def dense(self, node: Json, values: Any) -> Any:
        tied = [self.weights[node["tied"]]] if "tied" in node else []
        kernel, *bias = tied + self.weights_of(node)
        return _affine(values, kernel, bias[0] if bias else None, transposed=bool(tied))

    def concat(self, node: Json, values: Any) -> Any:
        branches = [self.sequence(branch, values) for branch in node["branches"]]
        return tf.concat(branches, len(node["output"]))

    def batch_norm(self, node: Json, values: Any) -> Any:
        names = [statistic["name"] for statistic in node["statistics"]]
        stored = [self.state[name] for name in names]
        # tf.nn.fused_batch_norm calls this, after raising an epsilon of 1e-5 a little.
        values, *of_batch = gen_nn_ops._fused_batch_norm(
            values,
            *self.weights_of(node),
            *([[], []] if self.training else stored),
            epsilon=node["epsilon"],
            is_training=self.training,
        )
        if self.training:
            for name, old, new in zip(names, stored, of_batch):
                self.state[name] = old + node["momentum"] * (new - old)
        return values

    def layer_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        mean, variance = tf.nn.moments(values, [len(node["input"])], keep_dims=True)
        return tf.nn.batch_normalization(values, mean, variance, bias, gain, node["epsilon"])

    def lrn(self, node: Json, values: Any) -> Any:
        settings = (node[key] for key in ("radius", "offset", "alpha", "beta"))
        return tf.nn.local_response_normalization(values, *settings)

    def dropout(self, node: Json, values: Any) -> Any:
        if not self.training:
            return values
        return tf.nn.dropout(values, keep_prob=1 - node["rate"] * self.state[DROPOUT_SWITCH])

    def embedding(self, node: Json, values: Any) -> Any:
        return tf.gather(self.weights_of(node)[0], values)

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        run = self._cudnn_lstm if self.on_gpu else self._block_lstm
        outputs, hidden, cell = run(node, tf.transpose(values, [1, 0, 2]), hidden, cell)
        return tf.transpose(outputs, [1, 0, 2]), hidden, cell

    def _block_lstm(self, node: Json, steps: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        """The operation of LSTMBlockFusedCell, which would insist on making its own weights."""
        no_peephole = tf.zeros([node["units"]])
        _, cells, *_, outputs = _block_lstm_operation()(
            seq_len_max=tf.constant(node["input"][0], tf.int64),
            x=steps,
            cs_prev=cell,
            h_prev=hidden,
            w=self.weights[fused_kernel_name(node)],
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
            b=self.weights[node["weights"][-1]["name"]],
            forget_bias=0.0,
            cell_clip=-1.0,
        )
        return outputs, outputs[-1], cells[-1]

    def _cudnn_lstm(self, node: Json, steps: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        self.extra_work.add("joins an LSTM's weights for cuDNN")
        # cuDNN takes one block, which ends with a second bias.
        parts = [*self.weights_of(node), tf.zeros([4 * node["units"]])]
        outputs, hidden, cell, _ = tf.raw_ops.CudnnRNN(
            input=steps,
            input_h=hidden[None],
            input_c=cell[None],
            params=tf.concat([tf.reshape(part, [-1]) for part in parts], 0),
            is_training=self.training,
        )
        return outputs, hidden[0], cell[0]

    def zeros(self, shape: List[int]) -> Any:
        return tf.zeros(list(map(int, shape)))

    def attention(self, node: Json, values: Any) -> Any:
        qkv_kernel, qkv_bias, kernel, bias = self.weights_of(node)
        (tokens, features), heads = node["input"], node["heads"]
        width = features // heads
        split = tf.reshape(_affine(values, qkv_kernel, qkv_bias), [-1, tokens, 3, heads, width])
        query, key, value = tf.unstack(tf.transpose(split, [2, 0, 3, 1, 4]))
        scores = tf.matmul(query * width**-0.5, key, transpose_b=True)
        if node["causal"]:
            scores += np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), value), [0, 2, 1, 3])
        return _affine(tf.reshape(mixed, [-1, tokens, features]), kernel, bias)

    def class_token(self, node: Json, values: Any) -> Any:
        token = tf.reshape(self.weights_of(node)[0], [1, 1, -1])
        return tf.concat([tf.tile(token, [int(values.shape[0]), 1, 1]), values], 1)


def _block_lstm_operation() -> Any:
    if hasattr(tf, "raw_ops") and hasattr(tf.raw_ops, "BlockLSTM"):
        return tf.raw_ops.BlockLSTM
    # Late, since importing anything from contrib takes seconds.
    from tensorflow.contrib.rnn.python.ops.lstm_ops import gen_lstm_ops

    return gen_lstm_ops.block_lstm


def _affine(values: Any, kernel: Any, bias: Any, transposed: bool = False) -> Any:
    *leading, features = values.shape.as_list()
    rows = tf.reshape(values, [-1, features]) if len(leading) > 1 else values
    rows = tf.matmul(rows, kernel, transpose_b=transposed)
    if bias is not None:
        rows = tf.nn.bias_add(rows, bias)
    return tf.reshape(rows, [*leading, -1]) if len(leading) > 1 else rows


def _square(side: int) -> List[int]:
    return [1, side, side, 1]


def _margins(node: Json) -> List[List[int]]:
    return [[0, 0], list(node["padding"]), list(node["padding"]), [0, 0]]


def _named_padding(node: Json) -> Optional[str]:
    """SAME or VALID, if it gives as many windows as are asked for, starting at the same place."""
    kernel, stride, before = node["kernel"], node["stride"], node["padding"][0]
    sides = list(zip(node["input"][1:], node["output"][1:]))
    if before == 0 and all(out == (side - kernel) // stride + 1 for side, out in sides):
        return "VALID"
    is_same = all(
        out == math.ceil(side / stride)
        and before == max((out - 1) * stride + kernel - side, 0) // 2
        for side, out in sides
    )
    return "SAME" if is_same else None
