"""The layers as MXNet's symbols in NCHW."""

import math
from typing import Any, Callable, Dict, List, Optional, Sequence, Set

import mxnet as mx
import numpy as np

from ...messages import Json
from ..functional import Pass

sym = mx.sym
_LOWEST = float(np.finfo(np.float32).min)


def _gelu_tanh(values: Any) -> Any:
    cubic = values * (1 + 0.044715 * sym.square(values))
    return 0.5 * values * (1 + sym.tanh(math.sqrt(2 / math.pi) * cubic))


_ACTIVATIONS: Dict[str, Callable[[Any], Any]] = {
    "relu": lambda values: sym.Activation(values, "relu"),
    "sigmoid": lambda values: sym.Activation(values, "sigmoid"),
    "tanh": lambda values: sym.Activation(values, "tanh"),
    "gelu": lambda values: sym.LeakyReLU(values, act_type="gelu"),
    "gelu-tanh": _gelu_tanh,
}


def block_name(node: Json) -> str:
    """Of the one array that holds all of an LSTM's weights."""
    return f"{node['name']}.block"


class MxnetPass(Pass):
    activations = _ACTIVATIONS

    def __init__(
        self, symbols: Dict[str, Any], batch_size: int, training: bool, drops: bool, on_gpu: bool
    ) -> None:
        super().__init__(symbols, symbols, training, on_gpu)
        self._batch_size, self._drops = batch_size, drops
        self.extra_work: Set[str] = set()

    def conv(self, node: Json, values: Any) -> Any:
        weights, window = self.weights_of(node), _window(node)
        if not _has_all_windows(node, "valid"):
            self.extra_work.add("pads before a convolution")
            values, window["pad"] = _padded(node, values, 0), (0, 0)
        return sym.Convolution(
            values, *weights, num_filter=node["output"][0], no_bias=len(weights) == 1, **window
        )

    def max_pool(self, node: Json, values: Any) -> Any:
        window = _window(node)
        rounding = next((way for way in ("valid", "full") if _has_all_windows(node, way)), None)
        if not rounding:
            self.extra_work.add("pads before a pool")
            values, window["pad"], rounding = _padded(node, values, _LOWEST), (0, 0), "valid"
        return sym.Pooling(values, pool_type="max", pooling_convention=rounding, **window)

    def average_pool(self, node: Json, values: Any) -> Any:
        return sym.Pooling(values, pool_type="avg", **_window(node))

    def flatten(self, node: Json, values: Any) -> Any:
        return sym.flatten(values)

    def to_tokens(self, node: Json, values: Any) -> Any:
        return values.reshape((0, 0, -1)).transpose((0, 2, 1))

    def dense(self, node: Json, values: Any) -> Any:
        tied = [self.weights[node["tied"]]] if "tied" in node else []
        return _affine(values, node["output"][-1], *tied, *self.weights_of(node))

    def concat(self, node: Json, values: Any) -> Any:
        return sym.concat(*(self.sequence(branch, values) for branch in node["branches"]), dim=1)

    def batch_norm(self, node: Json, values: Any) -> Any:
        return sym.BatchNorm(
            values,
            *self.weights_of(node),
            *(self.state[statistic["name"]] for statistic in node["statistics"]),
            eps=node["epsilon"],
            momentum=1 - node["momentum"],
            fix_gamma=False,
        )

    def layer_norm(self, node: Json, values: Any) -> Any:
        return sym.LayerNorm(values, *self.weights_of(node), eps=node["epsilon"])

    def lrn(self, node: Json, values: Any) -> Any:
        size = 2 * node["radius"] + 1
        # MXNet divides alpha by the window's size.
        alpha = node["alpha"] * size
        return sym.LRN(values, alpha=alpha, beta=node["beta"], knorm=node["offset"], nsize=size)

    def dropout(self, node: Json, values: Any) -> Any:
        return sym.Dropout(values, p=node["rate"] if self._drops else 0)

    def embedding(self, node: Json, values: Any) -> Any:
        return sym.Embedding(values, *self.weights_of(node), *node["weights"][0]["shape"])

    def lstm(self, node: Json, values: Any) -> Any:
        name, carries = node["name"], self.training and node["carry_state"]
        parts = [name + ".hidden", name + ".cell"]
        blank = [self._batch_size, node["units"]]
        first = [self.state[part] if carries else self.zeros(blank) for part in parts]
        values, *last = self.run_lstm(node, values, *first)
        if carries:
            self.state.update(zip(parts, last))
        return values

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        outputs, hidden, cell = sym.RNN(
            values.transpose((1, 0, 2)),
            self.weights[block_name(node)],
            hidden.expand_dims(0),
            cell.expand_dims(0),
            state_size=node["units"],
            num_layers=1,
            mode="lstm",
            state_outputs=True,
        )
        return outputs.transpose((1, 0, 2)), hidden.squeeze(0), cell.squeeze(0)

    def zeros(self, shape: List[int]) -> Any:
        return sym.zeros(tuple(shape))

    def attention(self, node: Json, values: Any) -> Any:
        qkv_kernel, qkv_bias, kernel, bias = self.weights_of(node)
        (tokens, features), heads = node["input"], node["heads"]
        width = features // heads
        split = _affine(values, 3 * features, qkv_kernel, qkv_bias).reshape((0, 0, 3, heads, -1))
        by_head = split.transpose((2, 0, 3, 1, 4)).reshape((3, -1, tokens, width))
        query, key, value = sym.split(by_head, num_outputs=3, axis=0, squeeze_axis=True)
        scores = sym.batch_dot(query * width**-0.5, key, transpose_b=True)
        if node["causal"]:
            places = sym.arange(tokens)
            later = sym.broadcast_greater(places.reshape((1, 1, -1)), places.reshape((1, -1, 1)))
            scores = sym.broadcast_add(scores, sym.stop_gradient(later * (_LOWEST / 2)))
        mixed = sym.batch_dot(sym.softmax(scores), value).reshape((-1, heads, tokens, width))
        return _affine(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1)), features, kernel, bias)

    def class_token(self, node: Json, values: Any) -> Any:
        token = self.weights_of(node)[0].reshape((1, 1, -1))
        return sym.concat(sym.broadcast_axis(token, 0, self._batch_size), values, dim=1)

    def position_embedding(self, node: Json, values: Any) -> Any:
        return sym.broadcast_add(values, self.weights_of(node)[0].expand_dims(0))

    def pick_token(self, node: Json, values: Any) -> Any:
        return sym.flatten(sym.slice_axis(values, 1, node["index"], node["index"] + 1))


def _affine(values: Any, units: int, kernel: Any, bias: Optional[Any] = None) -> Any:
    return sym.FullyConnected(values, kernel, bias, units, no_bias=bias is None, flatten=False)


def _window(node: Json) -> Json:
    sides = {"kernel": node["kernel"], "stride": node["stride"], "pad": node["padding"][0]}
    return {key: (side, side) for key, side in sides.items()}


def _has_all_windows(node: Json, rounding: str) -> bool:
    """Whether padding both ends as the first is padded gives the output that is asked for."""
    whole = math.floor if rounding == "valid" else math.ceil
    return all(
        out == whole((side + 2 * node["padding"][0] - node["kernel"]) / node["stride"]) + 1
        for side, out in zip(node["input"][1:], node["output"][1:])
    )


def _padded(node: Json, values: Any, fill: float) -> Any:
    widths = (0, 0, 0, 0, *node["padding"], *node["padding"])
    return sym.pad(values, mode="constant", pad_width=widths, constant_value=fill)
