"""A decoder's weights for serving in TensorFlow or JAX, made on the device."""

from typing import Any, Callable

from .. import seeded
from ..adapter import Named
from ..messages import Json
from ..seeded import Array

# From a pool, the starts of the rows, their length, and whether the result is to be transposed.
Gather = Callable[[Array, Array, int, bool], Any]


def weights_on_device(seed: int, network: Json, gather: Gather) -> Named:
    """Laid out as `ChannelsLast` would have them. Vectors stay on the host, in fp32."""
    for node in seeded.walk(network["layers"]):
        for weight in node.get("weights", ()):
            if weight.get("pooled"):
                pool, starts = seeded.pool_and_starts(seed, weight)
                value = gather(pool, starts, weight["shape"][1], node["type"] == "dense")
            else:
                value = seeded.drawn(seed, weight)
            yield weight["name"], value
