"""A limit for each tensor of a model, from how far rounding alone moves it."""

import math
import statistics
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

import numpy as np

from ..messages import Json, Setup
from ..observation import relative_error
from ..seeded import Array
from ..sketch import sketch

# The most by which a layer's result is taken to be off, as a share of itself. That is one rounding
# in 16 bits. TF32 may truncate, fp32 has its sums to count, and a GPU its Winograd transforms.
_ROUNDING = {"bf16": 2.0**-8, "fp16": 2.0**-11, "tf32": 2.0**-10, "fp32": 2.0**-21}
_FP32_ON_A_GPU = 2.0**-18
_ROOM = 5
# The error of a few values is a matter of luck, both in the trial and in the step.
_FEW = 8
# From this limit on, a gradient could be dropped unnoticed.
UNJUDGED = 0.9
_LEAST_MEDIAN_LIMIT = 0.05


class Digest(NamedTuple):
    sketch: Array
    size: int


class Miss(NamedTuple):
    error: float
    limit: float
    name: str

    @property
    def share(self) -> float:
        return self.error / self.limit


Digests = Dict[str, Digest]


def rounding_of(setup: Setup) -> float:
    is_fp32_on_gpu = (setup["precision"], setup["device"]) == ("fp32", "gpu")
    return _FP32_ON_A_GPU if is_fp32_on_gpu else _ROUNDING[setup["precision"]]


def digests_of(tensors: Iterable[Tuple[str, Array]]) -> Digests:
    return {name: Digest(sketch(values), values.size) for name, values in tensors if values.size}


def output_digests(outputs: List[Array], loss: Optional[float]) -> Digests:
    floats = [values for values in outputs if values.dtype.kind == "f"]
    names = [f"output {n + 1}" for n in range(len(floats))] if floats[1:] else ["output"]
    losses = [] if loss is None else [("loss", np.array(loss, np.float64))]
    return digests_of([*zip(names, floats), *losses])


def targets_of(exact: Digests, rounded: Digests, least_limit: float) -> Json:
    """For each tensor, its sketch and its limit."""
    targets = {}
    for name, digest in exact.items():
        moved = relative_error(rounded[name].sketch, digest.sketch) if name in rounded else math.inf
        # What is exactly zero has no relative error to speak of.
        moved = min(moved, 1e9) if digest.sketch.any() else 1e9
        limit = max(least_limit, _ROOM * moved * (1 + _FEW / digest.size))
        targets[name] = {"sketch": digest.sketch.tolist(), "moved": moved, "limit": limit}
    return targets


def misses_of(found: Digests, targets: Json) -> List[Miss]:
    return [
        Miss(
            relative_error(found[name].sketch, target["sketch"]) if name in found else math.inf,
            target["limit"],
            name,
        )
        for name, target in targets.items()
    ]


def median_miss(found: Digests, targets: Json, setup: Setup) -> Optional[Miss]:
    """A ReLU that rounding flips spoils a few gradients, and a skipped sample spoils all."""
    judged = {name: target for name, target in targets.items() if target["limit"] < UNJUDGED}
    if not judged:
        return None
    moved = statistics.median(target["moved"] for target in judged.values())
    limit = max(_LEAST_MEDIAN_LIMIT, setup["least_limits"]["last_gradients"] or 0, _ROOM * moved)
    error = statistics.median(miss.error for miss in misses_of(found, judged))
    return Miss(error, limit, "the median gradient")
