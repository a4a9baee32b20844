"""The layers as CNTK's operations in NCHW. The batch axis is implicit."""

import math
from typing import Any, Dict, List, Sequence, Set, Tuple

import cntk as C
import numpy as np

from ... import seeded
from ...adapter import Unsupported
from ...messages import Json
from ..functional import Pass

_LOWEST = float(np.finfo(np.float32).min)
_TOKEN_BY_TOKEN = ("lstm", "dense", "dropout", "layer-norm")


def _gelu(values: Any) -> Any:
    raise Unsupported("CNTK has no error function, which the exact GELU needs")


def _gelu_tanh(values: Any) -> Any:
    cubic = values * (1 + 0.044715 * C.square(values))
    return 0.5 * values * (1 + C.tanh(math.sqrt(2 / math.pi) * cubic))


_ACTIVATIONS = {
    "relu": C.relu,
    "sigmoid": C.sigmoid,
    "tanh": C.tanh,
    "gelu": _gelu,
    "gelu-tanh": _gelu_tanh,
}


def transposed_weights(network: Json) -> Set[str]:
    """The kernels that `times` takes, with inputs first."""
    kinds = ("dense", "lstm", "attention")
    nodes = (node for node in seeded.walk(network["layers"]) if node["type"] in kinds)
    return {w["name"] for node in nodes for w in node["weights"] if len(w["shape"]) == 2}


class CntkPass(Pass):
    activations = _ACTIVATIONS

    def __init__(
        self, weights: Json, state: Json, batch_size: int, training: bool, on_gpu: bool
    ) -> None:
        super().__init__(weights, state, training, on_gpu)
        self._batch_size = batch_size
        self.dropouts: Dict[str, Any] = {}
        self.extra_work: Set[str] = set()

    def layer(self, node: Json, values: Any) -> Any:
        """An LSTM puts the tokens on a dynamic axis, where they stay for as long as they can."""
        if node["type"] not in _TOKEN_BY_TOKEN:
            values = _on_static_axes(values, node["input"])
        return super().layer(node, values)

    def residual(self, node: Json, values: Any) -> Any:
        ends = (self.sequence(branch, values) for branch in node["branches"])
        return C.plus(*(_on_static_axes(end, node["output"]) for end in ends))

    def conv(self, node: Json, values: Any) -> Any:
        kernel, *bias = self.weights_of(node)
        pads = _is_auto_padded(node)
        if not (pads or _is_unpadded(node, math.floor)):
            self.extra_work.add("pads before a convolution")
            values = _padded(node, values, 0)
        values = C.convolution(
            kernel, values, _square(node["stride"]), auto_padding=[False, pads, pads]
        )
        return values + C.reshape(bias[0], (-1, 1, 1)) if bias else values

    def max_pool(self, node: Json, values: Any) -> Any:
        pads = rounds_up = False
        if _is_unpadded(node, math.floor):
            pass
        elif _is_auto_padded(node):
            pads = True
        elif _is_unpadded(node, math.ceil):
            rounds_up = True
        else:
            self.extra_work.add("pads before a pool")
            values = _padded(node, values, _LOWEST)
        window = _square(node["kernel"]), _square(node["stride"])
        return C.pooling(values, C.MAX_POOLING, *window, [False, pads, pads], rounds_up)

    def average_pool(self, node: Json, values: Any) -> Any:
        return C.pooling(values, C.AVG_POOLING, _square(node["kernel"]), _square(node["stride"]))

    def flatten(self, node: Json, values: Any) -> Any:
        return C.reshape(values, tuple(node["output"]))

    def to_tokens(self, node: Json, values: Any) -> Any:
        return C.swapaxes(C.reshape(values, tuple(node["output"][::-1])))

    def dense(self, node: Json, values: Any) -> Any:
        weights = self.weights_of(node)
        if "tied" in node:
            self.extra_work.add("transposes a tied table")
            weights.insert(0, C.swapaxes(self.weights[node["tied"]]))
        kernel, *bias = weights
        values = C.times(values, kernel)
        return values + bias[0] if bias else values

    def concat(self, node: Json, values: Any) -> Any:
        return C.splice(*(self.sequence(branch, values) for branch in node["branches"]), axis=0)

    def batch_norm(self, node: Json, values: Any) -> Any:
        return C.batch_normalization(
            values,
            *self.weights_of(node),
            *(self.state[statistic["name"]] for statistic in node["statistics"]),
            spatial=True,
            # In samples, after which the old statistics have decayed to 1/e.
            normalization_time_constant=-self._batch_size / math.log(1 - node["momentum"]),
            epsilon=node["epsilon"],
            use_cudnn_engine=self.on_gpu,
            # At zero, the first batch would replace the stored statistics.
            running_count=C.constant(self._batch_size, (), np.float32),
        )

    def layer_norm(self, node: Json, values: Any) -> Any:
        gain, bias = self.weights_of(node)
        centred = values - C.reduce_mean(values, -1)
        variance = C.reduce_mean(C.square(centred), -1)
        return centred / C.sqrt(variance + node["epsilon"]) * gain + bias

    def lrn(self, node: Json, values: Any) -> Any:
        # CNTK divides alpha by the window's size.
        alpha = node["alpha"] * (2 * node["radius"] + 1)
        return C.local_response_normalization(
            values, node["radius"], node["offset"], alpha, node["beta"]
        )

    def dropout(self, node: Json, values: Any) -> Any:
        if not self.training:
            return values
        self.dropouts[node["name"]] = C.dropout(values, node["rate"])
        return self.dropouts[node["name"]]

    def embedding(self, node: Json, values: Any) -> Any:
        return C.gather(self.weights_of(node)[0], values)

    def lstm(self, node: Json, values: Any) -> Any:
        carries = self.training and node["carry_state"]
        parts = [node["name"] + ".hidden", node["name"] + ".cell"]
        first = [self.state[part] if carries else self.zeros([node["units"]]) for part in parts]
        values, *last = self.run_lstm(node, values, *first)
        if carries:
            self.state.update(zip(parts, last))
        return values

    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        """A recurrence on a GPU too: CNTK's call of cuDNN has no first or last state."""
        kernel, recurrent, bias = self.weights_of(node)
        units = node["units"]
        if self.on_gpu:
            self.extra_work.add("runs an LSTM as separate operations")

        def advance(hidden: Any, cell: Any, step: Any) -> Tuple[Any, Any]:
            gates = C.times(step, kernel) + bias + C.times(hidden, recurrent)
            admit, forget, candidate, emit = (
                C.slice(gates, 0, index * units, (index + 1) * units) for index in range(4)
            )
            cell = C.sigmoid(forget) * cell + C.sigmoid(admit) * C.tanh(candidate)
            return C.sigmoid(emit) * C.tanh(cell), cell

        steps = values if _is_sequence(values) else C.to_sequence(values)
        later = [C.placeholder((units,), steps.dynamic_axes) for _ in range(2)]
        earlier = [C.sequence.past_value(*pair) for pair in zip(later, (hidden, cell))]
        states = advance(earlier[0], earlier[1], steps)
        loop = C.combine(states).replace_placeholders(
            {placeholder: state.output for placeholder, state in zip(later, states)}
        )
        return [loop.outputs[0], *map(C.sequence.last, loop.outputs)]

    def zeros(self, shape: List[int]) -> Any:
        return C.constant(0, tuple(shape), np.float32)

    def attention(self, node: Json, values: Any) -> Any:
        """One head at a time, since `times` has no axis for them."""
        qkv_kernel, qkv_bias, kernel, bias = self.weights_of(node)
        tokens, features = node["input"]
        width = features // node["heads"]
        projected = C.times(values, qkv_kernel) + qkv_bias
        mask = C.constant(np.triu(np.full((tokens, tokens), _LOWEST / 2, np.float32), 1))
        heads = []
        for first in range(0, features, width):
            starts = range(first, 3 * features, features)
            query, key, value = (C.slice(projected, 1, at, at + width) for at in starts)
            scores = C.times(query * width**-0.5, C.swapaxes(key))
            heads.append(C.times(C.softmax(scores + mask if node["causal"] else scores, -1), value))
        return C.times(C.splice(*heads, axis=1), kernel) + bias

    def class_token(self, node: Json, values: Any) -> Any:
        return C.splice(C.reshape(self.weights_of(node)[0], (1, -1)), values, axis=0)

    def pick_token(self, node: Json, values: Any) -> Any:
        return self.flatten(node, C.slice(values, 0, node["index"], node["index"] + 1))


def cross_entropies(logits: Any, labels: Any) -> Any:
    classes = logits.shape[-1]
    if len(logits.shape) > 1:
        # CNTK's own would pair every token with every label.
        chosen = C.reduce_sum(logits * C.one_hot(labels, classes), -1)
        return C.reduce_log_sum_exp(logits, -1) - chosen
    if _is_sequence(logits):
        # The logits lend only their axis, but CNTK would send a gradient back that way.
        axis = C.stop_gradient(C.slice(logits, 0, 0, 1))
        labels = C.reshape(C.to_sequence_like(C.reshape(labels, (-1, 1)), axis), ())
    return C.cross_entropy_with_softmax(logits, C.one_hot(labels, classes, sparse_output=True))


def _is_sequence(values: Any) -> bool:
    return len(values.dynamic_axes) > 1


def _on_static_axes(values: Any, shape: List[int]) -> Any:
    if not _is_sequence(values):
        return values
    return C.reshape(C.sequence.unpack(values, 0, no_mask_output=True), tuple(shape))


def _square(side: int) -> Tuple[int, int]:
    return side, side


def _sides(node: Json) -> List[Tuple[int, int]]:
    return list(zip(node["input"][1:], node["output"][1:]))


def _is_unpadded(node: Json, whole: Any) -> bool:
    return node["padding"][0] == 0 and all(
        out == whole((side - node["kernel"]) / node["stride"]) + 1 for side, out in _sides(node)
    )


def _is_auto_padded(node: Json) -> bool:
    """CNTK centres its windows on the input, and two or more spare values shift the first."""
    stride = node["stride"]
    return node["kernel"] == 2 * node["padding"][0] + 1 and all(
        out == math.ceil(side / stride) and (side - 1) % stride < 2 for side, out in _sides(node)
    )


def _padded(node: Json, values: Any, fill: float) -> Any:
    padding = tuple(node["padding"])
    return C.pad(values, [(0, 0), padding, padding], C.ops.CONSTANT_PAD, fill)
