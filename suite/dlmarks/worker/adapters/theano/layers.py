"""The network as a graph of theano.tensor's operations, in NCHW."""

import math
from typing import Any, Callable, Dict, List, NamedTuple, Sequence, Set

import numpy as np
import theano
from theano import tensor
from theano.tensor import nnet
from theano.tensor.nnet import bn
from theano.tensor.signal import pool

from ...messages import Json, NetworkJob
from ..functional import Pass
from .pooling import TieSharingMaxPool

# Theano rounds epsilon to float32 and then refuses what is below 1e-5, as 1e-5 itself then is.
_LEAST_EPSILON = np.nextafter(np.float32(1e-5), np.float32(1))


def _gelu(values: Any) -> Any:
    return 0.5 * values * (1 + tensor.erf(values * math.sqrt(0.5)))


def _gelu_tanh(values: Any) -> Any:
    inner = math.sqrt(2 / math.pi) * (values + 0.044715 * values**3)
    return 0.5 * values * (1 + tensor.tanh(inner))


_ACTIVATIONS: Dict[str, Callable[[Any], Any]] = {
    "relu": nnet.relu,
    "sigmoid": nnet.sigmoid,
    "tanh": tensor.tanh,
    "gelu": _gelu,
    "gelu-tanh": _gelu_tanh,
}


class Dropout(NamedTuple):
    random: Any
    # A shared scalar: 1 for on, 0 for off.
    switch: Any

    def apply(self, values: Any, shape: Sequence[int], rate: float) -> Any:
        kept = 1 - self.switch * rate
        return values * (self.random.uniform(tuple(shape), dtype="float32") < kept) / kept


class TheanoPass(Pass):
    """It trains if it is given a `dropout`."""

    activations = _ACTIVATIONS

    def __init__(
        self, job: NetworkJob, weights: Json, state: Json, dropout: Any, pools_with_ties: Set[str]
    ) -> None:
        super().__init__(weights, state, dropout is not None, job["device"] == "gpu")
        self._batch_size: int = job["batch"]
        self._dropout, self._pools_with_ties = dropout, pools_with_ties
        self.extra_work: Set[str] = set()

    def conv(self, node: Json, values: Any) -> Any:
        kernel, *bias = self.weights_of(node)
        before, after = node["padding"]
        if before != after and self.on_gpu:
            self.extra_work.add("padding before each unevenly padded convolution")
        values = nnet.conv2d(
            values,
            kernel,
            input_shape=(self._batch_size, *node["input"]),
            filter_shape=tuple(node["weights"][0]["shape"]),
            border_mode=(before if before == after else (before, after),) * 2,
            subsample=(node["stride"],) * 2,
            filter_flip=False,
        )
        return values + bias[0].dimshuffle("x", 0, "x", "x") if bias else values

    def max_pool(self, node: Json, values: Any) -> Any:
        padding, after = node["padding"]
        if padding != after:
            self.extra_work.add("padding before each unevenly padded pool")
            channels, height, width = node["input"]
            shape = (self._batch_size, channels, padding + height + after, padding + width + after)
            padded = tensor.unbroadcast(tensor.alloc(np.float32(-np.inf), *shape), 0, 1)
            inside = padded[:, :, padding : padding + height, padding : padding + width]
            values, padding = tensor.set_subtensor(inside, values), 0
        operation = pool.Pool
        if node["name"] in self._pools_with_ties:
            self.extra_work.add("a count of equal maxima in each pool that follows a pool")
            operation = TieSharingMaxPool
        return _pooled(operation(ignore_border=True, mode="max"), node, values, padding)

    def average_pool(self, node: Json, values: Any) -> Any:
        return _pooled(pool.Pool(ignore_border=True, mode="average_inc_pad"), node, values, 0)

    def flatten(self, node: Json, values: Any) -> Any:
        return values.flatten(2)

    def dense(self, node: Json, values: Any) -> Any:
        tied = [self.weights[node["tied"]]] if "tied" in node else []
        return _affine(values, *tied, *self.weights_of(node))

    def batch_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        names = [statistic["name"] for statistic in node["statistics"]]
        stored = [self.state[name] for name in names]
        epsilon = max(node["epsilon"], _LEAST_EPSILON)
        if not self.training:
            return bn.batch_normalization_test(values, gain, bias, *stored, "spatial", epsilon)
        values, _, _, *stored = bn.batch_normalization_train(
            values, gain, bias, "spatial", epsilon, node["momentum"], *stored
        )
        self.state.update(zip(names, stored))
        return values

    def layer_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        centred = values - values.mean(-1, keepdims=True)
        variance = tensor.sqr(centred).mean(-1, keepdims=True)
        return centred / tensor.sqrt(variance + node["epsilon"]) * gain + bias

    def lrn(self, node: Json, values: Any) -> Any:
        radius, (channels, height, width) = node["radius"], node["input"]
        squares = tensor.zeros((self._batch_size, channels + 2 * radius, height, width))
        squares = tensor.set_subtensor(squares[:, radius:-radius], tensor.sqr(values))
        total = tensor.add(*(squares[:, at : at + channels] for at in range(2 * radius + 1)))
        return values / (node["offset"] + node["alpha"] * total) ** node["beta"]

    def dropout(self, node: Json, values: Any) -> Any:
        if not self.training:
            return values
        return self._dropout.apply(values, (self._batch_size, *node["input"]), node["rate"])

    def embedding(self, node: Json, values: Any) -> Any:
        rows = self.weights_of(node)[0][values.flatten()]
        return rows.reshape((values.shape[0], *node["output"]))

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        kernel, recurrent, bias = self.weights_of(node)
        units = node["units"]

        def advance(projected: Any, hidden: Any, cell: Any, recurrent: Any) -> Sequence[Any]:
            gates = projected + hidden.dot(recurrent.T)
            enter, forget, new, leave = (gates[:, at * units : (at + 1) * units] for at in range(4))
            cell = nnet.sigmoid(forget) * cell + nnet.sigmoid(enter) * tensor.tanh(new)
            return nnet.sigmoid(leave) * tensor.tanh(cell), cell

        projected = _affine(values.dimshuffle(1, 0, 2), kernel, bias)
        (hiddens, cells), _ = theano.scan(
            advance, [projected], [hidden, cell], [recurrent], strict=True
        )
        return hiddens.dimshuffle(1, 0, 2), hiddens[-1], cells[-1]

    def zeros(self, shape: List[int]) -> Any:
        return tensor.unbroadcast(tensor.zeros(shape), 0, 1)

    def attention(self, node: Json, values: Any) -> Any:
        qkv_kernel, qkv_bias, kernel, bias = self.weights_of(node)
        (tokens, features), heads = node["input"], node["heads"]
        depth = features // heads
        split = _affine(values, qkv_kernel, qkv_bias).reshape((-1, tokens, 3, heads, depth))
        split = split.dimshuffle(2, 0, 3, 1, 4).reshape((3, -1, tokens, depth))
        scores = tensor.batched_dot(split[0], split[1].dimshuffle(0, 2, 1)) / math.sqrt(depth)
        if node["causal"]:
            scores += np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)
        shares = nnet.softmax(scores.reshape((-1, tokens))).reshape((-1, tokens, tokens))
        mixed = tensor.batched_dot(shares, split[2]).reshape((-1, heads, tokens, depth))
        return _affine(mixed.dimshuffle(0, 2, 1, 3).flatten(3), kernel, bias)

    def to_tokens(self, node: Json, values: Any) -> Any:
        return values.flatten(3).dimshuffle(0, 2, 1)

    def class_token(self, node: Json, values: Any) -> Any:
        token = tensor.alloc(self.weights_of(node)[0], values.shape[0], 1, node["input"][1])
        return tensor.concatenate([tensor.unbroadcast(token, 1), values], axis=1)

    def concat(self, node: Json, values: Any) -> Any:
        return tensor.concatenate([self.sequence(b, values) for b in node["branches"]], axis=1)


def _pooled(operation: Any, node: Json, values: Any, padding: int) -> Any:
    return operation(values, (node["kernel"],) * 2, (node["stride"],) * 2, (padding,) * 2)


def _affine(values: Any, kernel: Any, bias: Any = None) -> Any:
    """One product of matrices, however many axes come before the features."""
    if values.ndim == 3:
        rows = _affine(values.reshape((-1, values.shape[2])), kernel, bias)
        return rows.reshape((values.shape[0], values.shape[1], kernel.shape[0]))
    product = values.dot(kernel.T)
    return product if bias is None else product + bias
