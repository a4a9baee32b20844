"""A GPU's arithmetic in PyTorch on a CPU: real operations, rounded as its kernels round them.

Tensor cores multiply narrow operands and sum in fp32, so that is how 16-bit products run here.
"""

from contextlib import ExitStack
from fractions import Fraction
from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# cuDNN's interpolation points are not published. For 13x13 tiles these are two usual sets.
_COMMON = ["0", "1", "-1", "2", "-2", "1/2", "-1/2"]
POINTS = {
    "4x4": _COMMON[:5],
    "9x9": [*_COMMON, "4", "-4", "1/4", "-1/4", "3"],
    "9x9 thirds": [*_COMMON, "3", "-3", "1/3", "-1/3", "4"],
}


def to_tf32(values, truncate=False):
    bits = values.contiguous().view(torch.int32)
    return ((bits if truncate else bits + 0x1000) & -0x2000).view(torch.float32)


@lru_cache(maxsize=None)
def toom_cook(tile, kernel):
    """The exact transforms of the outputs, the kernel and the inputs. Infinity is a point too."""
    points = [Fraction(text) for text in POINTS[tile]]
    side = len(points) + 1

    def powers(width):
        return np.array([[p**n for n in range(width)] for p in points] + [[0] * (width - 1) + [1]])

    def polynomial(roots):
        terms = np.array([Fraction(1)])
        for root in roots:
            terms = np.convolve(terms, np.array([-root, Fraction(1)]))
        return [*terms, *[0] * (side - len(terms))]

    others = [[q for q in points if q != p] for p in points]
    scales = [np.prod([p - q for q in rest]) for p, rest in zip(points, others)]
    of_kernel = powers(kernel) / np.array([*scales, 1])[:, None]
    of_inputs = np.array([*map(polynomial, others), polynomial(points)])
    return [
        torch.tensor(m.astype(float)) for m in (powers(side - kernel + 1), of_kernel, of_inputs)
    ]


class Winograd:
    """A convolution of stride 1, as cuDNN's non-fused kernels compute it."""

    def __init__(self, tile, kernel, like, narrow=lambda values: values):
        self.outputs, self.kernel, self.inputs = (m.to(like.dtype) for m in toom_cook(tile, kernel))
        self.side, self.step = self.outputs.shape
        self.narrow = narrow

    def _transformed(self, transform, tiles):
        return self.narrow(transform @ tiles @ transform.T)

    def _tiles(self, images, side):
        spare = [-(length - side) % self.step for length in images.shape[2:]]
        images = functional.pad(images, (0, spare[1], 0, spare[0]))
        return images.unfold(2, side, self.step).unfold(3, side, self.step)

    def convolve(self, images, kernel, padding):
        images = functional.pad(images, [padding] * 4)
        height, width = (length - kernel.shape[-1] + 1 for length in images.shape[2:])
        tiles = self._transformed(self.inputs, self._tiles(images, self.side))
        sums = torch.einsum("ncyxij,kcij->nkyxij", tiles, self._transformed(self.kernel, kernel))
        outputs = self._transformed(self.outputs.T, self.narrow(sums)).transpose(3, 4)
        return outputs.flatten(4).flatten(2, 3)[:, :, :height, :width]

    def kernel_gradient(self, images, above, padding):
        tiles = self._tiles(functional.pad(images, [padding] * 4), self.side)
        tiles = self._transformed(self.inputs, tiles)
        above = self._transformed(self.outputs, self._tiles(above, self.step))
        return self.kernel.T @ torch.einsum("ncyxij,nkyxij->kcij", tiles, above) @ self.kernel


class Rounding(TorchDispatchMode):
    """`winograd` names the tile for each size of kernel. `order` seeds another order of summing."""

    def __init__(self, precision, winograd=None, truncate=False, order=0, tf32_from_width=0):
        super().__init__()
        self.is_tf32, self.truncate, self.least_width = (
            precision == "tf32",
            truncate,
            tf32_from_width,
        )
        self.winograd = {int(size): tile for size, tile in (winograd or {}).items()}
        self.random = torch.Generator().manual_seed(order) if order else None

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        if operation in (aten.mm.default, aten.bmm.default):
            return self._product(*arguments)
        if operation is aten.addmm.default:
            return self._product(*arguments[1:]) + arguments[0]
        if operation is aten.convolution.default:
            return self._convolution(*arguments)
        if operation is aten.convolution_backward.default:
            return self._convolution_backward(*arguments)
        return operation(*arguments, **(named or {}))

    def _operand(self, values):
        return to_tf32(values) if self.is_tf32 else values.float()

    def _result(self, sums, like):
        if self.random:
            # As much as a plain running sum of 4,000 terms is off in fp32.
            typical = sums.flatten()[:: 1 + sums.numel() // 9973].nan_to_num().abs().median()
            noise = torch.rand(sums.shape[-2:], generator=self.random) - 0.5
            sums = sums + noise * (2.0**-17 * typical)
        return sums.to(like.dtype)

    def _product(self, left, right):
        operands = left.float(), right.float()
        if self.is_tf32 and min(right.shape[-2:]) >= self.least_width:
            operands = [to_tf32(operand, self.truncate) for operand in operands]
        return self._result(torch.matmul(*operands), left)

    def _winograd(self, kernel, stride):
        size = kernel.shape[-1]
        if size not in self.winograd or tuple(stride) != (1, 1):
            return None
        # Only the small tile survives the tensor cores' rounding, and cuDNN has neither in bf16.
        if size == 3 and kernel.dtype == torch.float16:
            return Winograd(self.winograd[3], 3, kernel.float(), lambda v: v.half().float())
        return Winograd(self.winograd[size], size, kernel.float())

    def _convolution(self, images, kernel, bias, stride, padding, *rest):
        fast = self._winograd(kernel, stride)
        if fast:
            sums = fast.convolve(images.float(), kernel.float(), padding[0])
        else:
            operands = map(self._operand, (images, kernel))
            sums = aten.convolution(*operands, None, stride, padding, *rest)
        sums = self._result(sums, images)
        if images.is_contiguous(memory_format=torch.channels_last):
            sums = sums.contiguous(memory_format=torch.channels_last)
        return sums if bias is None else sums + bias[:, None, None]

    def _convolution_backward(self, above, images, kernel, bias_shape, stride, padding, *rest):
        *settings, wanted = rest
        fast = self._winograd(kernel, stride)
        if fast:
            turned, reach = kernel.float().flip(2, 3).transpose(0, 1), kernel.shape[-1] - 1
            found = [
                fast.convolve(above.float(), turned, reach - padding[0]) if wanted[0] else None,
                fast.kernel_gradient(images.float(), above.float(), padding[0]),
            ]
        else:
            operands = map(self._operand, (above, images, kernel))
            found = aten.convolution_backward(
                *operands, None, stride, padding, *settings, [*wanted[:2], False]
            )[:2]
        found = [*found, above.float().sum((0, 2, 3)) if wanted[2] else None]
        return tuple(None if part is None else part.to(above.dtype) for part in found)


def as_on_a_gpu(job):
    """Attention and LSTMs are taken apart, so that their products are rounded too."""
    context = ExitStack()
    context.enter_context(sdpa_kernel(SDPBackend.MATH))
    # TensorFlow and JAX keep attention's scores in 16 bits.
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    if any(node["type"] == "lstm" for node in job["network"]["layers"]):
        context.enter_context(torch.backends.mkldnn.flags(enabled=False))
    context.enter_context(Rounding(job["precision"], **job["rounding"]))
    return context
