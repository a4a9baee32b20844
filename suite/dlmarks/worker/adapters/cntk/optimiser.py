"""The update, from CNTK's learners."""

import math
from typing import Any, Dict, List, Optional

import cntk as C
import numpy as np

from ...messages import Json

# CNTK's velocity includes the rate, so at zero it would stay empty. This one moves no weight.
_LEAST_RATE = 1e-18


class Optimiser:
    def __init__(self, training: Json, weights: List[Any], device: Any) -> None:
        self._settings, self._clip_norm = training["optimiser"], training["clip_norm"]
        self._weights, self._device = weights, device
        self._rate = _LEAST_RATE
        self._adam = _Adam(self._settings) if "beta1" in self._settings else None
        self.extra_work: List[str] = []
        if self._adam:
            self.extra_work.append("runs Adam as separate operations")
            # CNTK counts the function's arguments, and would count a method's `self`.
            adam = self._adam
            self._learner = C.universal(lambda ws, gradients: adam.update(ws, gradients), weights)
        else:
            self._learner = _learner(self._settings, weights, _schedule(self._rate))
        self._norm: Any = None
        if self._clip_norm:
            self.extra_work.append("copies the gradients to clip them")
            self._unclipped = [C.input_variable(w.shape, dynamic_axes=[]) for w in weights]
            self._clip = _clipping(self._unclipped, self._clip_norm)

    def set_rate(self, rate: float) -> None:
        rate = max(rate, _LEAST_RATE)
        if self._settings["type"] == "momentum":
            self._scale_velocities(rate / self._rate)
        if not self._adam:
            self._learner.reset_learning_rate(_schedule(rate))
        self._rate = rate

    def _scale_velocities(self, factor: float) -> None:
        """A checkpoint is the only way to them."""
        checkpoint = self._learner.create_checkpoint()
        checkpoint["smoothed_gradients"] = [factor * v for v in checkpoint["smoothed_gradients"]]
        self._learner.restore_from_checkpoint(checkpoint)

    def update(self, gradients: Dict[Any, Any]) -> None:
        values = [gradients[weight] for weight in self._weights]
        if self._clip_norm:
            outputs = self._clip.outputs
            fed = dict(zip(self._unclipped, values))
            _, found = self._clip.forward(fed, outputs, device=self._device, as_numpy=False)
            self._norm, *values = (found[output] for output in outputs)
        if self._adam:
            self._adam.advance(self._rate)
        # The loss is a mean already, so the learner is told of one sample.
        self._learner.update({w: value.data for w, value in zip(self._weights, values)}, 1)

    def norm(self) -> Optional[float]:
        return None if self._norm is None else float(self._norm.data.asarray())


class _Adam:
    """CNTK's own adds epsilon before the bias correction, and the paper adds it after."""

    def __init__(self, settings: Json) -> None:
        self._settings, self._steps = settings, 0
        # The size of a step, epsilon, and the share of a weight that its decay leaves.
        self._factors = C.constant(0, (3,), np.float32)

    def advance(self, rate: float) -> None:
        settings = self._settings
        self._steps += 1
        correction = math.sqrt(1 - settings["beta2"] ** self._steps)
        size = rate * correction / (1 - settings["beta1"] ** self._steps)
        kept = 1 - rate * settings.get("weight_decay", 0)
        self._factors.value = np.array([size, settings["epsilon"] * correction, kept], np.float32)

    def update(self, weights: List[Any], gradients: List[Any]) -> Any:
        size, epsilon, kept = (C.reshape(self._factors[index], ()) for index in range(3))
        changes = []
        for weight, gradient in zip(weights, gradients):
            mean = _average(gradient, self._settings["beta1"])
            square = _average(C.square(gradient), self._settings["beta2"])
            decayed = kept * weight if "weight_decay" in self._settings else weight
            changes.append(C.assign(weight, decayed - size * mean / (C.sqrt(square) + epsilon)))
        return C.combine(changes)


def _average(value: Any, keep: float) -> Any:
    stored = C.constant(0, value.shape, np.float32)
    return C.assign(stored, keep * stored + (1 - keep) * value)


def _clipping(gradients: List[Any], limit: float) -> Any:
    """Gives the norm, then the gradients. A learner can only clip each tensor by its own norm."""
    squares = [C.reduce_sum(C.square(gradient)) for gradient in gradients]
    norm = C.sqrt(sum(squares[1:], squares[0]))
    scale = limit / C.element_max(norm, limit)
    return C.combine([norm, *(gradient * scale for gradient in gradients)])


def _schedule(rate: float) -> Any:
    return C.learning_parameter_schedule(rate)


def _learner(settings: Json, weights: List[Any], rate: Any) -> Any:
    kind = settings["type"]
    if kind == "sgd":
        return C.sgd(weights, rate)
    if kind == "momentum":
        momentum = C.momentum_schedule(settings["momentum"])
        return C.momentum_sgd(weights, rate, momentum, unit_gain=False)
    return C.adadelta(weights, rate, settings["rho"], settings["epsilon"])
