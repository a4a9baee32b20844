"""The layers as jax.lax and jax.nn operations in NHWC."""

from functools import partial
from typing import Any, List, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ...messages import Json
from ...seeded import Array
from ..functional_llama import LlamaPass

# The entries of the state that hold dropout's random key, and 1 or 0 for on or off.
RANDOM_KEY = "random key"
DROPOUT_SWITCH = "dropout switch"
# JAX's attention in fp16 asks for a product that XLA has only on tensor cores.
XLA_IN_FP32 = "xla-fp32"

_ACTIVATIONS = {
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu-tanh": partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}


class JaxPass(LlamaPass):
    activations = _ACTIVATIONS

    def __init__(
        self,
        weights: Json,
        state: Json,
        training: bool,
        on_gpu: bool,
        half: Any = None,
        attention: str = "xla",
    ) -> None:
        super().__init__(weights, state, training, on_gpu, half)
        self._attention = attention

    def _attend(self, *operands: Any, **mask: Any) -> Any:
        if self._attention == XLA_IN_FP32:
            return self.narrow(jax.nn.dot_product_attention(*map(self.wide, operands), **mask))
        return jax.nn.dot_product_attention(*operands, implementation=self._attention, **mask)

    def conv(self, node: Json, values: Any) -> Any:
        kernel, *bias = self.weights_of(node)
        values = lax.conv_general_dilated(
            values,
            kernel,
            [node["stride"]] * 2,
            [tuple(node["padding"])] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return self._biased(values, bias[0]) if bias else values

    def max_pool(self, node: Json, values: Any) -> Any:
        return _pool(node, values, -np.inf, lax.max)

    def average_pool(self, node: Json, values: Any) -> Any:
        sums = _pool(node, self.wide(values), 0.0, lax.add)
        return (sums / node["kernel"] ** 2).astype(values.dtype)

    def flatten(self, node: Json, values: Any) -> Any:
        return values.reshape(len(values), -1)

    def dense(self, node: Json, values: Any) -> Any:
        tied = [self.tied_to(node).T] if "tied" in node else []
        kernel, *bias = tied + self.weights_of(node)
        return self._biased(values @ kernel, bias[0]) if bias else values @ kernel

    def concat(self, node: Json, values: Any) -> Any:
        return jnp.concatenate([self.sequence(b, values) for b in node["branches"]], axis=-1)

    def batch_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        kind, values = values.dtype, self.wide(values)
        names = [statistic["name"] for statistic in node["statistics"]]
        if self.training:
            mean, variance = values.mean((0, 1, 2)), values.var((0, 1, 2))
            count = values.size // values.shape[-1]
            for name, new in zip(names, (mean, variance * (count / (count - 1)))):
                self.state[name] += node["momentum"] * (new - self.state[name])
        else:
            mean, variance = (self.state[name] for name in names)
        scale = gain * lax.rsqrt(variance + node["epsilon"])
        return ((values - mean) * scale + bias).astype(kind)

    def layer_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        variance = values.var(-1, keepdims=True)
        return jax.nn.standardize(values, variance=variance, epsilon=node["epsilon"]) * gain + bias

    def lrn(self, node: Json, values: Any) -> Any:
        radius = node["radius"]
        window, padding = (1, 1, 1, 2 * radius + 1), [(0, 0)] * 3 + [(radius, radius)]
        squares = lax.reduce_window(values**2, 0.0, lax.add, window, (1,) * 4, padding)
        return values * (node["offset"] + node["alpha"] * squares) ** -node["beta"]

    def dropout(self, node: Json, values: Any) -> Any:
        if not self.training:
            return values
        self.state[RANDOM_KEY], key = jax.random.split(self.state[RANDOM_KEY])
        keep = 1 - node["rate"] * self.state[DROPOUT_SWITCH]
        kept = jax.random.bernoulli(key, keep, values.shape)
        return jnp.where(kept, values / keep, 0).astype(values.dtype)

    def embedding(self, node: Json, values: Any) -> Any:
        return self.weights_of(node)[0][values]

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        run = cudnn_lstm if self.on_gpu else _scanned_lstm
        return run(self.weights_of(node), values, hidden, cell)

    def zeros(self, shape: List[int]) -> Any:
        return jnp.zeros(shape, jnp.float32)

    def attention(self, node: Json, values: Any) -> Any:
        qkv_kernel, qkv_bias, kernel, bias = self.weights_of(node)
        query, key, value = (
            part.reshape(*values.shape[:2], node["heads"], -1)
            for part in jnp.split(self._biased(values @ qkv_kernel, qkv_bias), 3, axis=-1)
        )
        mixed = self._attend(query, key, value, is_causal=node["causal"])
        return self._biased(mixed.reshape(values.shape) @ kernel, bias)

    def rms_norm(self, node: Json, values: Any) -> Any:
        squares = jnp.mean(values * values, -1, keepdims=True)
        return values * lax.rsqrt(squares + node["epsilon"]) * self.weights_of(node)[0]

    def project(self, values: Any, kernel: Any) -> Any:
        return jnp.einsum("...i,oi->...o", values, kernel)

    def reshape(self, values: Any, shape: Sequence[int]) -> Any:
        return values.reshape(shape)

    def split(self, values: Any, sizes: List[int], axis: int) -> Sequence[Any]:
        return list(jnp.split(values, np.cumsum(sizes[:-1]), axis))

    def join(self, parts: List[Any]) -> Any:
        return jnp.concatenate(parts, -1)

    def at_position(self, table: Array) -> Any:
        rows = jnp.asarray(table, jnp.float32)
        return rows if self.position is None else lax.dynamic_slice_in_dim(rows, self.position, 1)

    def remember(self, name: str, key: Any, value: Any) -> Sequence[Any]:
        if self.cache is None:
            return key, value
        both = [key, value]
        if self.position is not None:
            write = partial(lax.dynamic_update_slice_in_dim, start_index=self.position, axis=1)
            both = list(map(write, self.cache[name], both))
        self.cache[name] = both
        return both

    def attend(self, query: Any, key: Any, value: Any) -> Any:
        if self.position is None:
            return self._attend(query, key, value, is_causal=True)
        lengths = jnp.full(len(query), self.position + 1, jnp.int32)
        return self._attend(query, key, value, key_value_seq_lengths=lengths)

    def _biased(self, values: Any, bias: Any) -> Any:
        if self.on_gpu or self.half is None:
            return values + bias
        # On a CPU, XLA would sum the bias's gradient in 16 bits, and lose most of it.
        return self.narrow(self.wide(values) + self.wide(bias))

    def to_tokens(self, node: Json, values: Any) -> Any:
        return values.reshape(len(values), *node["output"])

    def class_token(self, node: Json, values: Any) -> Any:
        token = jnp.broadcast_to(self.weights_of(node)[0], (len(values), 1, values.shape[-1]))
        return jnp.concatenate([token, values], axis=1)


def _pool(node: Json, values: Any, start: float, reduce: Any) -> Any:
    kernel, stride, padding = node["kernel"], node["stride"], tuple(node["padding"])
    window, strides = (1, kernel, kernel, 1), (1, stride, stride, 1)
    return lax.reduce_window(
        values, start, reduce, window, strides, ((0, 0), padding, padding, (0, 0))
    )


def _scanned_lstm(weights: List[Any], values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
    kernel, recurrent, bias = weights

    def advance(state: Any, projected: Any) -> Any:
        hidden, cell = state
        admit, forget, candidate, emit = jnp.split(projected + hidden @ recurrent.T, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return (hidden, cell), hidden

    state, outputs = lax.scan(advance, (hidden, cell), values.swapaxes(0, 1) @ kernel.T + bias)
    return (outputs.swapaxes(0, 1), *state)


def cudnn_lstm(weights: List[Any], values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
    from jax.experimental import rnn

    batch_size, tokens, features = values.shape
    # cuDNN takes one block, which ends with a second bias.
    packed = jnp.concatenate([part.ravel() for part in (*weights, jnp.zeros_like(weights[-1]))])
    outputs, hidden, cell = rnn.lstm(
        values,
        hidden[None],
        cell[None],
        packed,
        jnp.full(batch_size, tokens, jnp.int32),
        input_size=features,
        hidden_size=hidden.shape[-1],
        num_layers=1,
        dropout=0.0,
        bidirectional=False,
        precision=lax.Precision(jax.config.jax_default_matmul_precision),
    )
    return outputs, hidden[0], cell[0]
