"""The update, from the fused operators that MXNet's own optimisers call."""

import math
from typing import Any, List, Optional

from mxnet import nd

from ...messages import Json

_SLOTS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2, "adadelta": 2}
# MXNet's velocity includes the rate, so at zero it would stay empty. This one moves no weight.
_LEAST_RATE = 1e-18


class Optimiser:
    def __init__(self, training: Json, weights: List[Any], gradients: List[Any]) -> None:
        self._settings, self._clip_norm = training["optimiser"], training["clip_norm"]
        self._weights, self._gradients = weights, gradients
        count = _SLOTS[self._settings["type"]]
        self._slots = [[nd.zeros_like(weight) for _ in range(count)] for weight in weights]
        self._apply = getattr(self, "_" + self._settings["type"])
        self._rate, self._steps = _LEAST_RATE, 0
        self.norm: Optional[float] = None

    def set_rate(self, rate: float) -> None:
        rate = max(rate, _LEAST_RATE)
        if self._settings["type"] == "momentum":
            for (velocity,) in self._slots:
                velocity *= rate / self._rate
        self._rate = rate

    def update(self) -> None:
        self._steps += 1
        scale = 1.0
        if self._clip_norm:
            rows = [gradient.reshape(-1) for gradient in self._gradients]
            self.norm = math.sqrt(nd.add_n(*(nd.dot(row, row) for row in rows)).asscalar())
            scale = self._clip_norm / max(self.norm, self._clip_norm)
        for weight, gradient, slots in zip(self._weights, self._gradients, self._slots):
            self._apply(scale, weight, gradient, *slots)

    def _sgd(self, scale: float, weight: Any, gradient: Any) -> None:
        nd.sgd_update(weight, gradient, lr=self._rate, rescale_grad=scale, out=weight)

    def _momentum(self, scale: float, weight: Any, gradient: Any, velocity: Any) -> None:
        settings = {"lr": self._rate, "momentum": self._settings["momentum"]}
        nd.sgd_mom_update(weight, gradient, velocity, rescale_grad=scale, out=weight, **settings)

    def _adam(self, scale: float, weight: Any, gradient: Any, mean: Any, square: Any) -> None:
        beta1, beta2 = self._settings["beta1"], self._settings["beta2"]
        # The operator leaves the bias correction to its caller.
        correction = math.sqrt(1 - beta2**self._steps)
        nd.adam_update(
            *(weight, gradient, mean, square),
            lr=self._rate * correction / (1 - beta1**self._steps),
            beta1=beta1,
            beta2=beta2,
            epsilon=self._settings["epsilon"] * correction,
            rescale_grad=scale,
            out=weight,
        )

    def _adamw(self, scale: float, weight: Any, gradient: Any, mean: Any, square: Any) -> None:
        weight *= 1 - self._rate * self._settings["weight_decay"]
        self._adam(scale, weight, gradient, mean, square)

    def _adadelta(self, scale: float, weight: Any, gradient: Any, square: Any, moved: Any) -> None:
        """MXNet has no fused operator for it, and its own Adadelta takes no rate."""
        rho, epsilon = self._settings["rho"], self._settings["epsilon"]
        gradient = gradient * scale if self._clip_norm else gradient
        square *= rho
        square += (1 - rho) * gradient.square()
        direction = gradient * ((moved + epsilon) / (square + epsilon)).sqrt()
        moved *= rho
        moved += (1 - rho) * direction.square()
        nd.sgd_update(weight, direction, lr=self._rate, out=weight)
