"""Confirming that the precision on the label is the one in use."""

from typing import Dict

import numpy as np

from .adapter import Adapter, CaseError
from .messages import NetworkJob
from .seeded import Array

# Samples and channels. cuBLAS may keep fp32 where a side is below 512, though allowed TF32.
_FOR_TENSOR_CORES, _SMALL = (512, 1024), (192, 128)
_SIDE = 2
# Two fractions that only some formats can add to 1, and a number that is too large for fp16.
_FINE, _COARSE, _LARGE = 2.0**-16, 2.0**-9, 2.0**17
_FORMATS = {
    (True, True, True): "fp32",
    (False, True, True): "tf32",
    (False, True, False): "fp16",
    (False, False, True): "bf16",
}


def confirm_products(adapter: Adapter, job: NetworkJob) -> Dict[str, str]:
    """The format in which a dense layer and a convolution take their operands."""
    precision = job["precision"]
    is_wide = job["device"] == "gpu" or precision == "tf32"
    samples, channels = _FOR_TENSOR_CORES if is_wide else _SMALL
    rows = np.zeros((samples, channels), np.float32)
    rows[:3, :2] = [[1 + _FINE, 1], [1 + _COARSE, 1], [_LARGE, 0]]
    # Each output is the first input less the second, so no rounding of outputs can hide in it.
    kernel = np.zeros((channels, channels), np.float32)
    kernel[:, :2] = [1, -1]
    images = np.ascontiguousarray(np.tile(rows[:, :, None, None], (1, 1, _SIDE, _SIDE)))
    products = adapter.products(rows, images, kernel)
    found = {layer: format_of(outputs) for layer, outputs in products.items()}
    for layer, name in found.items():
        # TF32 is a permission, and a library does without it where that is faster.
        if name != precision and (precision, name) != ("tf32", "fp32"):
            raise CaseError(f"the case is {precision}, but a {layer} layer multiplies in {name}")
    return found


def format_of(outputs: Array) -> str:
    found = outputs.reshape(len(outputs), -1)[:3, 0]
    kept = tuple(bool(abs(x / y - 1) < 0.25) for x, y in zip(found, (_FINE, _COARSE, _LARGE)))
    return _FORMATS.get(kept, "an unknown format")  # type: ignore[arg-type]


def confirm_logits(logits: Array, precision: str) -> None:
    """The probe runs beside the step; this shows that the step itself ends in 16 bits."""
    row = np.ascontiguousarray(logits.reshape(-1)[:4096], np.float32)
    if precision == "bf16":
        fits = not (row.view(np.uint32) & 0xFFFF).any()
    else:
        fits = precision != "fp16" or np.array_equal(row.astype(np.float16), row)
    if not fits and np.isfinite(row).all():
        raise CaseError(f"the case is {precision}, but its logits hold more digits than that")
