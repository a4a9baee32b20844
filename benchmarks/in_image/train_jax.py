"""Fashion-MNIST in jax.lax, with the example Adam and batches cut from NumPy's arrays."""

import math
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries import optimizers

SHAPES = ((4, 4, 1, 16), (3, 3, 16, 32), (1568, 128), (128, 10))


def logits_of(weights: Any, x: Any) -> Any:
    for kernel, bias in weights[:2]:
        order = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=order)
        x = jax.nn.relu(x + bias)
    x = jax.nn.relu(x.reshape(len(x), -1) @ weights[2][0] + weights[2][1])
    return x @ weights[3][0] + weights[3][1]


def loss_of(weights: Any, images: Any, labels: Any) -> Any:
    return -jax.nn.log_softmax(logits_of(weights, images))[jnp.arange(len(labels)), labels].mean()


def epoch_for(job: dict[str, Any]) -> Callable[[Any, Any], float]:
    random, steps = np.random.default_rng(0), count()
    start, update, weights_in = optimizers.adam(0.002)
    kernels = (random.normal(0, math.sqrt(2 / math.prod(s[:-1])), s) for s in SHAPES)
    state = start([(jnp.asarray(kernel), jnp.zeros(kernel.shape[-1])) for kernel in kernels])

    @partial(jax.jit, donate_argnums=1)
    def step(number: int, state: Any, images: Any, labels: Any) -> Any:
        return update(number, jax.grad(loss_of)(weights_in(state), images, labels), state)

    @jax.jit
    def count_right(state: Any, images: Any, labels: Any) -> Any:
        return (logits_of(weights_in(state), images).argmax(1) == labels).sum()

    def batches(split: Any, order: Any) -> Any:
        for first in range(0, len(order), 128):
            images, labels = (part[order[first : first + 128]] for part in split)
            yield (images.astype(np.float32) - 72.9) / 90, labels.astype(np.int32)

    def epoch(train: Any, test: Any) -> float:
        nonlocal state
        for batch in batches(
            train, random.permutation(len(train[1]))[: len(train[1]) // 128 * 128]
        ):
            state = step(next(steps), state, *batch)
        right = sum(count_right(state, *b) for b in batches(test, np.arange(len(test[1]))))
        return int(right) / len(test[1])

    return epoch
