"""AlexNet in jax.lax, with value_and_grad under jit."""

import math
import time
from typing import Any

from comparing import CONVOLUTIONS, DENSE, Loop, compare


def loop_for(job: dict[str, Any], way: dict[str, Any]) -> Loop:
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax import lax

    random = np.random.default_rng(0)

    def layer(*shape: int) -> Any:
        kernel = random.standard_normal(shape, np.float32) * math.sqrt(2 / math.prod(shape[:-1]))
        return jnp.asarray(kernel), jnp.zeros(shape[-1])

    widths = [3, *(channels for channels, *_ in CONVOLUTIONS)]
    weights = (
        [layer(k, k, widths[n], channels) for n, (channels, k, *_) in enumerate(CONVOLUTIONS)],
        [layer(*sizes) for sizes in DENSE],
    )
    images = jnp.asarray(random.standard_normal((job["batch"], 224, 224, 3), np.float32))
    labels = jnp.asarray(random.integers(1000, size=job["batch"]))

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        if way.get("half"):
            weights, x = jax.tree.map(lambda value: value.astype(jnp.bfloat16), (weights, x))
        for (kernel, bias), (*_, stride, pad, pools) in zip(weights[0], CONVOLUTIONS, strict=True):
            order = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(
                x, kernel, [stride] * 2, [(pad, pad)] * 2, dimension_numbers=order
            )
            x = jax.nn.relu(x + bias)
            if pools:
                x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID")
        x = x.reshape(len(x), -1)
        for kernel, bias in weights[1]:
            logits = x @ kernel + bias
            x = jax.nn.relu(logits)
        return -jax.nn.log_softmax(logits.astype(jnp.float32))[jnp.arange(len(x)), labels].mean()

    step = jax.jit(jax.value_and_grad(loss))
    last = None

    def loop(steps: int) -> float:
        nonlocal last
        started = time.perf_counter()
        for _ in range(steps):
            last = None
            last = step(weights, images, labels)
        jax.block_until_ready(last)
        return (time.perf_counter() - started) / steps

    return loop


compare(loop_for)
