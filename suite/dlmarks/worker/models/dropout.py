"""Switching a model's dropout and stochastic depth off, whatever it calls their rates."""

import re
from typing import Any, Iterable

_RATE = re.compile(r"drop|stochastic_depth")
_RANDOM_LAYER = re.compile(r"Drop|Stochastic|GaussianNoise")
_ITS_RATE = ("p", "prob", "rate", "stddev")


class Dropout:
    def __init__(self, layers: Iterable[Any]) -> None:
        self._rates = [
            (layer, name, value)
            for layer in layers
            for name, value in vars(layer).items()
            if isinstance(value, float) and value > 0 and _is_rate(layer, name, value)
        ]
        self.is_on = True
        # A rate that is written into a call shows only when that call is made.
        self.is_found = bool(self._rates)

    def switch(self, on: bool) -> None:
        self.is_on = on
        for layer, name, rate in self._rates:
            vars(layer)[name] = rate if on else 0.0


def _is_rate(layer: Any, name: str, value: float) -> bool:
    if _RANDOM_LAYER.search(type(layer).__name__) and name in _ITS_RATE:
        return True
    return value < 1 and bool(_RATE.search(name))
