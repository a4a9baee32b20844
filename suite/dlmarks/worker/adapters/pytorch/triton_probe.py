"""A small kernel that shows whether Triton, which torch.compile writes for, can serve a GPU."""

from typing import Any, Sequence

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


def _double(values):  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    places = values + tl.arange(0, 32)
    tl.store(places, 2 * tl.load(places))


def compile_for(capability: Sequence[int]) -> Any:
    source = triton.compiler.ASTSource(triton.jit(_double), signature={"values": "*fp32"})
    return triton.compile(source, target=GPUTarget("cuda", 10 * capability[0] + capability[1], 32))
