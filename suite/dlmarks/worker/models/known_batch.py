"""The batch that a model is verified on: a few of its own samples, each repeated to fill it."""

from typing import List

import numpy as np

from ..seeded import Array

_LEAST_DISTINCT = 4


def fewest_samples(batch: int) -> int:
    """They divide the batch, so that batch norm finds the same statistics in them alone."""
    return next((n for n in range(_LEAST_DISTINCT, batch) if batch % n == 0), batch)


def known_order(distinct: int, rank: int) -> Array:
    """If all ranks had the same samples, each would have the right gradients with no all-reduce."""
    return np.maximum(np.arange(distinct), distinct // 2 if rank else 0)


def samples_of(inputs: List[Array], batch: int, order: Array) -> List[Array]:
    """An input whose first axis is not the batch's stays whole."""
    return [values[order] if values.shape[:1] == (batch,) else values for values in inputs]


def stretched(values: Array, distinct: int, repeats: int) -> Array:
    """What an output becomes when each sample is repeated."""
    rows = np.repeat(values.reshape(distinct, -1), repeats, axis=0)
    return rows.reshape(-1, *values.shape[1:])
