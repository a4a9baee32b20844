"""JAX's plainest product and sum."""

from typing import Any, Callable

import jax
import jax.numpy as jnp

from ...ceilings import Kernels
from ...seeded import Array


class JaxKernels(Kernels):
    def product(self, matrix: Array) -> Callable[[], Any]:
        values = jax.device_put(matrix.astype(self.adapter.half or jnp.float32))
        return lambda: jnp.matmul(values, values)

    def accumulation(self, vector: Array) -> Callable[[], Any]:
        values, add = jax.device_put(vector), jax.jit(jnp.add, donate_argnums=0)
        total = values.copy()

        def accumulate() -> Any:
            nonlocal total
            total = add(total, values)
            return total

        return accumulate


KERNELS = JaxKernels
