"""The weights as TensorFlow 1 stores them: channels last, and an LSTM's two kernels as one."""

from typing import Any, Dict, List

import numpy as np

from ... import seeded
from ...adapter import Named
from ...channels_last import ChannelsLast
from ...messages import Json
from ...seeded import Array


def fused_kernel_name(node: Json) -> str:
    return f"{node['name']}.fused"


class WeightLayout:
    def __init__(self, network: Json, on_gpu: bool) -> None:
        self._order = ChannelsLast(network)
        # cuDNN takes an LSTM's weights as they are seeded.
        self._fused: List[Json] = [] if on_gpu else seeded.nodes_of(network, "lstm")

    def stored(self, seed: int) -> Dict[str, Array]:
        values = dict(self._order.weights(seed))
        for node in self._fused:
            kernel, recurrent, bias = _names(node)
            joined = np.concatenate([values.pop(kernel), values.pop(recurrent)], 1)
            values[fused_kernel_name(node)] = np.ascontiguousarray(_middle_gates_swapped(joined).T)
            values[bias] = _middle_gates_swapped(values[bias])
        return values

    def by_weight(self, stored: Json) -> Json:
        """Tensors or arrays, one for each of the network's weights."""
        parts: Dict[str, Any] = dict(stored)
        for node in self._fused:
            kernel, recurrent, _ = _names(node)
            fused, features = parts.pop(fused_kernel_name(node)), node["input"][1]
            parts[kernel], parts[recurrent] = fused[:features], fused[features:]
        return parts

    def restored(self, parts: Named) -> Named:
        """From `by_weight`, back to the layout of the seeded weights."""
        of_lstms = {name for node in self._fused for name in _names(node)}
        for name, value in self._order.restored(parts):
            yield name, _middle_gates_swapped(value.T) if name in of_lstms else value


def _names(node: Json) -> List[str]:
    return [weight["name"] for weight in node["weights"]]


def _middle_gates_swapped(gates: Array) -> Array:
    admit, second, third, emit = np.split(gates, 4)
    return np.concatenate([admit, third, second, emit])
