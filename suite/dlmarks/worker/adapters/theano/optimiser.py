"""Optimisers as updates of shared variables, since Theano itself ships none."""

from typing import Any, List, Tuple

import numpy as np
import theano
from theano import tensor

from ...messages import Json

Updates = List[Tuple[Any, Any]]


def optimiser_updates(
    training: Json, weights: List[Any], gradients: List[Any], rate: Any
) -> Updates:
    limit = training["clip_norm"]
    if limit:
        norm = tensor.sqrt(tensor.add(*(tensor.sqr(gradient).sum() for gradient in gradients)))
        clip = limit / tensor.maximum(norm, limit)
        gradients = [gradient * clip for gradient in gradients]
    rule = _Rule(training["optimiser"])
    for weight, gradient in zip(weights, gradients):
        rule.update(weight, gradient, rate)
    return rule.updates


class _Rule:
    """The method for each type of optimiser gives what the learning rate multiplies."""

    def __init__(self, settings: Json) -> None:
        self._settings = settings
        self.updates: Updates = []
        if "beta1" in settings:
            # In float64 and on the host: float32 would lose most digits of 1 - beta2 ** steps.
            steps = tensor._shared(np.array(1.0))
            self.updates.append((steps, steps + 1))
            self._corrections = [
                tensor.cast(1 - np.float64(settings[beta]) ** steps, "float32")
                for beta in ("beta1", "beta2")
            ]

    def update(self, weight: Any, gradient: Any, rate: Any) -> None:
        direction = getattr(self, "_" + self._settings["type"])(weight, gradient)
        self.updates.append((weight, weight - rate * direction))

    def _sgd(self, weight: Any, gradient: Any) -> Any:
        return gradient

    def _momentum(self, weight: Any, gradient: Any) -> Any:
        velocity = _zeros_like(weight)
        return self._replace(velocity, self._settings["momentum"] * velocity + gradient)

    def _adam(self, weight: Any, gradient: Any) -> Any:
        settings, (of_mean, of_square) = self._settings, self._corrections
        mean = self._average(_zeros_like(weight), gradient, settings["beta1"])
        square = self._average(_zeros_like(weight), tensor.sqr(gradient), settings["beta2"])
        return mean / of_mean / (tensor.sqrt(square / of_square) + settings["epsilon"])

    def _adamw(self, weight: Any, gradient: Any) -> Any:
        return self._adam(weight, gradient) + self._settings["weight_decay"] * weight

    def _adadelta(self, weight: Any, gradient: Any) -> Any:
        rho, epsilon = self._settings["rho"], self._settings["epsilon"]
        square, moved = self._average(_zeros_like(weight), gradient**2, rho), _zeros_like(weight)
        direction = gradient * tensor.sqrt((moved + epsilon) / (square + epsilon))
        self._average(moved, tensor.sqr(direction), rho)
        return direction

    def _average(self, slot: Any, value: Any, keep: float) -> Any:
        return self._replace(slot, keep * slot + (1 - keep) * value)

    def _replace(self, slot: Any, value: Any) -> Any:
        self.updates.append((slot, value))
        return value


def _zeros_like(weight: Any) -> Any:
    shape = weight.get_value(borrow=True, return_internal_type=True).shape
    return theano.shared(np.zeros(shape, np.float32), borrow=True)
