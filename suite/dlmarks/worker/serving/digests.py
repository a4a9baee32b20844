"""The few numbers that stand for a cache of keys and values."""

from typing import Dict, Iterable, Tuple

import numpy as np

from ..seeded import Array
from ..sketch import sketch


def cache_digests(layers: Iterable[Tuple[Array, Array]], window: int) -> Dict[str, Array]:
    """The decoded places have their own, since they are too few to show in a long cache's."""
    whole, newest = [], []
    for part in (part for pair in layers for part in pair):
        whole.append(sketch(np.ascontiguousarray(part)))
        newest.append(sketch(np.ascontiguousarray(part[:, -window:])))
    return {"whole": sketch(np.array(whole)), "newest": sketch(np.array(newest))}
