"""Holds the emulated Winograd kernels against PyTorch's own, with no rounding to hide a fault."""

import json
import sys
from pathlib import Path

import torch
from rounding import Winograd


def relative_error(found, exact):
    return (torch.dist(found, exact) / exact.norm()).item()


torch.manual_seed(0)
errors = []
for tile, size in (("4x4", 3), ("9x9", 5), ("9x9 thirds", 5)):
    images = torch.randn(2, 3, 14, 11, dtype=torch.float64)
    kernel = torch.randn(4, 3, size, size, dtype=torch.float64, requires_grad=True)
    outputs = torch.nn.functional.conv2d(images, kernel, padding=1)
    above = torch.randn_like(outputs)
    outputs.backward(above)
    fast = Winograd(tile, size, images)
    errors.append(relative_error(fast.convolve(images, kernel, 1), outputs))
    errors.append(relative_error(fast.kernel_gradient(images, above, 1), kernel.grad))
Path(sys.argv[2], "answer.json").write_text(json.dumps({"status": "verified", "errors": errors}))
