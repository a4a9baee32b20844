"""Initial weights with which a check can both pass and fail. No time depends on their values."""

import math
import re
from typing import Optional

import numpy as np

from .. import seeded
from ..seeded import Array
from .program import Program

# After a batch norm, a ReLU that cuts at the mean makes every layer magnify the rounding before it
# by a fifth. One that cuts this far from it hardly does.
_DEVIATIONS_TO_ZERO = 2.4
# Keeps the values below the ceiling of a ReLU6.
_NORM_GAIN = 0.5
# For what starts at or near zero, and would hide the layers before it: the gain at the end of a
# residual branch, or a layer scale.
_LEAST_GAIN = 0.1
_BIAS = re.compile(r"(bias|beta)\w*$")


def tame(program: Program, seed: int) -> None:
    """Weights that have been trained are never all alike, so PyTorch's stay as they are."""
    tensors = {**program.state, **program.weights}
    program.fresh_norms = [
        norm
        for norm in program.batch_norms()
        if not (norm.bias and program.read(tensors[norm.bias]).any())
    ]
    for position, (name, tensor) in enumerate(program.weights.items()):
        values = _tamed(program, name, program.read(tensor), seed + position)
        if values is not None:
            program.write(tensor, values)
    for norm in program.fresh_norms:
        gain = tensors[norm.gain] if norm.gain else None
        if norm.bias and (gain is None or (program.read(gain) == 1).all()):
            shape, scale = tuple(tensors[norm.bias].shape), 1 if gain is None else _NORM_GAIN
            program.write(tensors[norm.bias], np.full(shape, _DEVIATIONS_TO_ZERO * scale))
            if gain is not None:
                program.write(gain, np.full(shape, _NORM_GAIN))


def _tamed(program: Program, name: str, values: Array, seed: int) -> Optional[Array]:
    if not values.size or values.dtype.kind != "f":
        return None
    is_constant = values.min() == values.max()
    is_vector = values.size == max(values.shape, default=1)
    if is_constant and (abs(values.max()) >= _LEAST_GAIN or _BIAS.search(name)):
        return None
    if is_constant and is_vector:
        return _LEAST_GAIN + seeded.uniform(seed, "gain", values.shape, _LEAST_GAIN / 4)
    if not is_constant and program.keeps_initial_weights:
        return None
    # PyTorch puts a kernel's outputs first, and Keras last.
    outputs = values.shape[0 if program.keeps_initial_weights else -1]
    fan_in = values.size if is_vector else values.size // outputs
    # A convolution is usually followed by a ReLU, which halves the variance.
    deviation = math.sqrt((2 if values.ndim > 3 else 1) / fan_in)
    return seeded.uniform(seed, "weights", values.shape, deviation)
