"""Optimisers in jax.numpy, since JAX itself ships none that is meant for use."""

from typing import Any, Sequence, Tuple

import jax.numpy as jnp
import numpy as np

from ...messages import Json

_SLOTS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2, "adadelta": 2}


def initial_state(training: Json, weights: Json) -> Json:
    count = _SLOTS[training["optimiser"]["type"]]
    slots = {
        name: [np.zeros(w.shape, w.dtype) for _ in range(count)] for name, w in weights.items()
    }
    return {"steps": np.int32(0), "slots": slots}


def update(
    training: Json, weights: Json, gradients: Json, state: Json, rate: Any
) -> Tuple[Json, Json]:
    """The new weights and the new state."""
    settings, limit = training["optimiser"], training["clip_norm"]
    if limit:
        norm = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in gradients.values()))
        clip = limit / jnp.maximum(norm, limit)
        gradients = {name: gradient * clip for name, gradient in gradients.items()}
    steps = state["steps"] + 1
    updated, slots = {}, {}
    for name, weight in weights.items():
        direction, *slots[name] = _advance(settings, gradients[name], state["slots"][name], steps)
        if "weight_decay" in settings:
            direction += settings["weight_decay"] * weight
        updated[name] = weight - rate * direction
    return updated, {"steps": steps, "slots": slots}


def _advance(settings: Json, gradient: Any, slots: Sequence[Any], steps: Any) -> Sequence[Any]:
    """What the learning rate multiplies, and then the new slots."""
    if settings["type"] == "sgd":
        return [gradient]
    if settings["type"] == "momentum":
        velocity = settings["momentum"] * slots[0] + gradient
        return velocity, velocity
    epsilon = settings["epsilon"]
    if settings["type"] == "adadelta":
        square = _average(slots[0], gradient**2, settings["rho"])
        direction = gradient * jnp.sqrt((slots[1] + epsilon) / (square + epsilon))
        return direction, square, _average(slots[1], direction**2, settings["rho"])
    beta1, beta2 = settings["beta1"], settings["beta2"]
    mean, square = _average(slots[0], gradient, beta1), _average(slots[1], gradient**2, beta2)
    direction = mean / (1 - beta1**steps) / (jnp.sqrt(square / (1 - beta2**steps)) + epsilon)
    return direction, mean, square


def _average(old: Any, new: Any, keep: float) -> Any:
    return keep * old + (1 - keep) * new
