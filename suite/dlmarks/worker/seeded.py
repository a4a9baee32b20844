"""Weights and inputs that are the same in every framework, on every machine."""

import math
import zlib
from typing import Any, Iterator, List, NamedTuple, Sequence, Tuple

import numpy as np

from .messages import Json

# NumPy 1.16 has no typing module to say more.
Array = Any

_CHUNK = 1 << 20
_POOL_PER_ROW = 16


class Batch(NamedTuple):
    inputs: Array
    labels: Array


def stream(seed: int, name: str) -> "np.random.RandomState":
    """NumPy has frozen RandomState's output; its newer Generator may change between versions."""
    return np.random.RandomState([seed, zlib.crc32(name.encode("utf-8"))])


def uniform(seed: int, name: str, shape: Sequence[int], deviation: float) -> Array:
    """Float32 values around zero, from 16 random bits each: far faster than normal ones."""
    values = np.empty(shape, np.float32)
    flat = values.reshape(-1)
    random = stream(seed, name)
    scale = np.float32(deviation * math.sqrt(3) / 32768)
    for start in range(0, flat.size, _CHUNK):
        part = flat[start : start + _CHUNK]
        bits = random.randint(0, 1 << 32, (part.size + 1) // 2, dtype=np.uint32)
        part[:] = bits.astype("<u4", copy=False).view("<i2")[: part.size]
        part += np.float32(0.5)
        part *= scale
    return values


def weights(seed: int, node: Json) -> List[Array]:
    """A layer's weights. A kernel has outputs first, then inputs, height and width."""
    return [drawn(seed, weight) for weight in node["weights"]]


def named_weights(seed: int, network: Json) -> Iterator[Tuple[str, Array]]:
    for node in walk(network["layers"]):
        if "weights" in node:
            yield from zip((weight["name"] for weight in node["weights"]), weights(seed, node))


def named_statistics(seed: int, network: Json) -> Iterator[Tuple[str, Array]]:
    """The means and variances that batch norm has stored before the first step."""
    for node in nodes_of(network, "batch-norm"):
        for statistic in node["statistics"]:
            yield statistic["name"], drawn(seed, statistic)


def pool_and_starts(seed: int, weight: Json) -> Tuple[Array, Array]:
    """Each row of a pooled matrix is a stretch of one short list of random values.

    A device copies those rows at the speed of its memory. Drawing 8 billion would take a minute.
    """
    (rows, columns), name = weight["shape"], weight["name"]
    pool = uniform(seed, name, [_POOL_PER_ROW * rows + columns], weight["deviation"])
    random = stream(seed, name + " rows")
    starts = _POOL_PER_ROW * random.permutation(rows) + random.randint(0, _POOL_PER_ROW, rows)
    return pool, starts.astype(np.int32)


def drawn(seed: int, tensor: Json) -> Array:
    if tensor.get("pooled"):
        pool, starts = pool_and_starts(seed, tensor)
        columns = tensor["shape"][1]
        shape, strides = (pool.size - columns, columns), pool.strides * 2
        return np.lib.stride_tricks.as_strided(pool, shape, strides)[starts]
    values = uniform(seed, tensor["name"], tensor["shape"], tensor["deviation"])
    if "mean" in tensor:
        values += np.float32(tensor["mean"])
    return values


def random_batch(seed: int, name: str, network: Json, size: int) -> Batch:
    shape = [size, *network["input"]]
    if "vocabulary" in network:
        inputs = stream(seed, name).randint(0, network["vocabulary"], shape, dtype=np.int32)
    else:
        inputs = uniform(seed, name, shape, 1.0)
    shape = [size, *network.get("labels", ())]
    labels = stream(seed, name + " labels").randint(0, network["classes"], shape, dtype=np.int32)
    return Batch(inputs, labels)


def known_batch(seed: int, network: Json, counts: Sequence[int]) -> Batch:
    """The reference's two samples, in turn, each repeated as often as `counts` says."""
    inputs, labels = random_batch(seed, "reference", network, 2)
    if np.array_equal(labels[0], labels[1]):
        labels[1] = (labels[0] + 1) % network["classes"]
    order = np.repeat(np.arange(len(counts)) % 2, counts)
    return Batch(inputs[order], labels[order])


def walk(layers: Sequence[Json]) -> Iterator[Json]:
    for node in layers:
        yield node
        for branch in node.get("branches", ()):
            yield from walk(branch)


def nodes_of(network: Json, kind: str) -> List[Json]:
    return [node for node in walk(network["layers"]) if node["type"] == kind]


def carrying_nodes(network: Json) -> List[Json]:
    """The LSTMs whose state passes from one training step to the next."""
    return [node for node in nodes_of(network, "lstm") if node["carry_state"]]
