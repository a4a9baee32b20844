"""Weights and inputs for frameworks that keep channels last (NHWC)."""

from typing import Dict, Iterable, Iterator, List, NamedTuple, Sequence, Tuple

import numpy as np

from . import seeded
from .seeded import Array, Json

_HWIO = [2, 3, 1, 0]
_TILE = 64


class _Order(NamedTuple):
    """A kernel is `seeded.reshape(split).transpose(axes).reshape(shape)`."""

    split: List[int]
    axes: List[int]
    shape: List[int]


def move_channels_last(inputs: Array) -> Array:
    return np.ascontiguousarray(inputs.transpose(0, 2, 3, 1)) if inputs.ndim == 4 else inputs


class ChannelsLast:
    """Convolution kernels become HWIO and dense ones (inputs, outputs).

    Flattening NHWC orders the values differently. The next dense kernel is permuted to match,
    so that no step has to pay for a transpose.
    """

    def __init__(self, network: Json) -> None:
        self._network = network
        self._orders: Dict[str, _Order] = {}
        self._plan(network["layers"])

    def weights(self, seed: int) -> Iterator[Tuple[str, Array]]:
        for node in seeded.walk(self._network["layers"]):
            if "weights" in node:
                for weight, value in zip(node["weights"], seeded.weights(seed, node)):
                    order = self._orders.get(weight["name"])
                    if order:
                        value = _permuted(value.reshape(order.split), order.axes)
                    yield weight["name"], value.reshape(order.shape) if order else value

    def restored(self, tensors: Iterable[Tuple[str, Array]]) -> Iterator[Tuple[str, Array]]:
        """Back in the order of the seeded weights."""
        for name, value in tensors:
            order = self._orders.get(name)
            if order:
                value = value.reshape([order.split[axis] for axis in order.axes])
                value = _permuted(value, np.argsort(order.axes).tolist())
            yield name, value

    def _plan(self, layers: Sequence[Json]) -> None:
        for previous, node in zip([None, *layers], layers):
            for branch in node.get("branches", ()):
                self._plan(branch)
            if "weights" not in node:
                continue
            name, shape = node["weights"][0]["name"], node["weights"][0]["shape"]
            if node["type"] == "conv":
                order = _Order(shape, _HWIO, [shape[axis] for axis in _HWIO])
            elif previous and previous["type"] == "flatten":
                order = _Order([shape[0], *previous["input"]], _HWIO, shape[::-1])
            else:
                order = _Order(shape, [1, 0], shape[::-1])
            self._orders[name] = order


def _permuted(value: Array, axes: List[int]) -> Array:
    """Copies a few output units at a time, which stay in the cache; NumPy's own copy is slow."""
    source = value.transpose(axes)
    target = np.empty(source.shape, value.dtype)
    for start in range(0, source.shape[-1], _TILE):
        target[..., start : start + _TILE] = source[..., start : start + _TILE]
    return target
