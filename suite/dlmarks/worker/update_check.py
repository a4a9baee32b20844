"""Holding a framework's update to the optimiser's equations, in float64.

The equations get the framework's own gradients, which the reference vouches for. Given the
reference's, Adam would turn the rounding of every tiny gradient into a step of full size.
"""

import math
from typing import Callable, Dict, Optional, Tuple

import numpy as np

from .adapter import Named
from .messages import Json
from .observation import relative_error
from .seeded import Array

# An update treats all values of a tensor alike, so an even spread of them is enough.
_PROBED_VALUES = 1 << 15
_CHUNK = 1 << 16


class UpdateCheck:
    """Follows steps at a learning rate of zero, which fill the state, and a last real one."""

    def __init__(self, training: Json, weights: Named, gradient_tolerance: float) -> None:
        self._gradient_tolerance = gradient_tolerance
        self._settings = training["optimiser"]
        self._clip_norm = training["clip_norm"]
        self._before = {name: _probe(value) for name, value in weights}
        self._states: Dict[str, Json] = {name: {} for name in self._before}
        self._directions: Dict[str, Array] = {}
        self._steps = 0

    def follow(self, gradients: Named, own_norm: Optional[float]) -> None:
        probes, squares = {}, 0.0
        for name, gradient in gradients:
            probes[name] = _probe(gradient)
            squares += _sum_of_squares(gradient) if self._clip_norm else 0.0
        norm = math.sqrt(squares)
        # On a CPU, PyTorch's norm of 55 million values is 0.6% short. That is an error of the
        # gradients, and is held to their limit.
        if own_norm and math.isclose(own_norm, norm, rel_tol=self._gradient_tolerance):
            norm = own_norm
        clip = min(1.0, self._clip_norm / norm) if norm > 0 else 1.0
        self._steps += 1
        rule = _RULES[self._settings["type"]]
        for name, probe in probes.items():
            direction = rule(self._settings, self._states[name], clip * probe, self._steps)
            decay = self._settings.get("weight_decay", 0.0) * self._before[name]
            self._directions[name] = direction + decay

    def worst(self, weights: Named) -> Tuple[float, str]:
        """The largest relative error of a weight's change, and that weight's name."""
        return max((self._error(name, _probe(value)), name) for name, value in weights)

    def _error(self, name: str, after: Array) -> float:
        before = self._before[name]
        expected = -self._settings["rate"] * self._directions.get(name, np.zeros_like(before))
        if not (np.isfinite(after).all() and np.isfinite(expected).all()):
            return math.inf
        # A small change to a large weight is rounded, twice with weight decay; that is no error.
        rounding = 2 * np.spacing(np.maximum(abs(before), abs(after)).astype(np.float32))
        excess = np.maximum(abs(after - before - expected) - rounding, 0)
        return relative_error(expected + excess, expected)


def _probe(tensor: Array) -> Array:
    flat = tensor.reshape(-1)
    stride = flat.size // _PROBED_VALUES + 1
    # Otherwise the probe could fall on the same few columns of every row.
    while math.gcd(stride, flat.size) > 1:
        stride += 1
    return flat[::stride].astype(np.float64)


def _sum_of_squares(tensor: Array) -> float:
    flat = tensor.reshape(-1)
    parts = (flat[at : at + _CHUNK].astype(np.float64) for at in range(0, flat.size, _CHUNK))
    return float(sum(np.dot(part, part) for part in parts))


def _average(state: Json, key: str, keep: float, value: Array) -> Array:
    state[key] = keep * state.get(key, 0.0) + (1 - keep) * value
    return state[key]


def _sgd(settings: Json, state: Json, gradient: Array, step: int) -> Array:
    return gradient


def _momentum(settings: Json, state: Json, gradient: Array, step: int) -> Array:
    state["velocity"] = settings["momentum"] * state.get("velocity", 0.0) + gradient
    return state["velocity"]


def _adam(settings: Json, state: Json, gradient: Array, step: int) -> Array:
    beta1, beta2 = settings["beta1"], settings["beta2"]
    mean = _average(state, "mean", beta1, gradient) / (1 - beta1**step)
    square = _average(state, "square", beta2, gradient**2) / (1 - beta2**step)
    return mean / (np.sqrt(square) + settings["epsilon"])


def _adadelta(settings: Json, state: Json, gradient: Array, step: int) -> Array:
    rho, epsilon = settings["rho"], settings["epsilon"]
    square = _average(state, "square", rho, gradient**2)
    direction = gradient * np.sqrt((state.get("moved", 0.0) + epsilon) / (square + epsilon))
    _average(state, "moved", rho, direction**2)
    return direction


# Each gives what the learning rate multiplies, and advances the state.
_RULES: Dict[str, Callable[[Json, Json, Array, int], Array]] = {
    "sgd": _sgd,
    "momentum": _momentum,
    "adam": _adam,
    "adamw": _adam,
    "adadelta": _adadelta,
}
