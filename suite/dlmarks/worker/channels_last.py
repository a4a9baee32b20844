"""Weights and inputs for frameworks that keep channels last (NHWC)."""

from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from . import seeded
from .messages import Json
from .seeded import Array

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
    so that no step has to pay for a transpose. An LSTM's kernels stay as cuDNN takes them.
    """

    def __init__(self, network: Json) -> None:
        self._network = network
        self._orders: Dict[str, _Order] = {}
        self._plan(network["layers"])

    def weights(self, seed: int) -> Iterator[Tuple[str, Array]]:
        for name, value in seeded.named_weights(seed, self._network):
            order = self._orders.get(name)
            if order:
                value = _permuted(value.reshape(order.split), order.axes).reshape(order.shape)
            yield name, value

    def restored(self, tensors: Iterable[Tuple[str, Array]]) -> Iterator[Tuple[str, Array]]:
        """Views in the order of the seeded weights."""
        for name, value in tensors:
            order = self._orders.get(name)
            if order:
                value = value.reshape([order.split[axis] for axis in order.axes])
                value = value.transpose(np.argsort(order.axes))
            yield name, value

    def _plan(self, layers: Sequence[Json]) -> None:
        # Dropout treats all positions alike, so it leaves the order as it is.
        layers = [node for node in layers if node["type"] != "dropout"]
        for previous, node in zip([None, *layers], layers):
            for branch in node.get("branches", ()):
                self._plan(branch)
            if node["type"] not in ("conv", "dense", "attention"):
                continue
            for weight in node["weights"]:
                if len(weight["shape"]) > 1:
                    self._orders[weight["name"]] = _kernel_order(weight["shape"], previous)


def _kernel_order(shape: List[int], previous: Optional[Json]) -> _Order:
    if len(shape) == 4:
        return _Order(shape, _HWIO, [shape[axis] for axis in _HWIO])
    if previous and previous["type"] == "flatten" and len(previous["input"]) == 3:
        return _Order([shape[0], *previous["input"]], _HWIO, shape[::-1])
    return _Order(shape, [1, 0], shape[::-1])


def _permuted(value: Array, axes: List[int]) -> Array:
    """Copies a few output units at a time, which stay in the cache; NumPy's own copy is slow."""
    source = value.transpose(axes)
    target = np.empty(source.shape, value.dtype)
    for start in range(0, source.shape[-1], _TILE):
        target[..., start : start + _TILE] = source[..., start : start + _TILE]
    return target
