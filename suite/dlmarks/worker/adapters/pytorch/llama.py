"""The layers of Llama's family as torch.nn modules."""

from typing import Any, Tuple

import torch
from torch import nn
from torch.nn import functional

from ... import rotary
from ...messages import Json

# By the numbers of torch.nn.attention.SDPBackend.
_KERNELS = ("unfused", "flash", "memory-efficient", "cudnn")


class RmsNorm(nn.Module):  # type: ignore[misc]
    def __init__(self, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon

    def forward(self, inputs: Any) -> Any:
        gain = self.weight.to(inputs.dtype)
        if hasattr(functional, "rms_norm"):  # from 2.4
            return functional.rms_norm(inputs, gain.shape, gain, self.epsilon)
        return inputs * torch.rsqrt(inputs.square().mean(-1, keepdim=True) + self.epsilon) * gain


class SwiGlu(nn.Module):  # type: ignore[misc]
    def __init__(self, gate_and_up: Any, down: Any) -> None:
        super().__init__()
        self.gate_and_up, self.down = gate_and_up, down

    def forward(self, inputs: Any) -> Any:
        gate, up = functional.linear(inputs, self.gate_and_up).chunk(2, -1)
        return functional.linear(functional.silu(gate) * up, self.down)


class Turns:
    """The tables that attentions with the same settings share, as tokens x 1 x width."""

    def __init__(self, node: Json, device: Any, dtype: Any) -> None:
        tables = (torch.from_numpy(table[:, None]) for table in rotary.turns(node))
        self.cosines, self.sines = (table.to(device, dtype) for table in tables)


def turned(heads: Any, cosines: Any, sines: Any) -> Any:
    first, second = heads.chunk(2, -1)
    return (heads * cosines + torch.cat([second, first], -1) * sines).to(heads.dtype)


class RotaryAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, node: Json, turns: Turns, qkv_kernel: Any, kernel: Any) -> None:
        super().__init__()
        self.qkv_kernel, self.kernel, self.turns = qkv_kernel, kernel, turns
        self.heads, self.kv_heads, self.width = node["heads"], node["kv_heads"], node["width"]

    def forward(self, inputs: Any) -> Any:
        return self.merged(self.attend(*self.heads_of(inputs, self.turns)))

    def heads_of(self, inputs: Any, turns: Any) -> Tuple[Any, ...]:
        """Queries, keys and values, as batch x heads x tokens x width."""
        projected = functional.linear(inputs, self.qkv_kernel).unflatten(-1, (-1, self.width))
        to_turn, value = projected.split([self.heads + self.kv_heads, self.kv_heads], 2)
        both = turned(to_turn, turns.cosines, turns.sines)
        query, key = both.split([self.heads, self.kv_heads], 2)
        return query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)

    def attend(self, query: Any, key: Any, value: Any) -> Any:
        # Repeated by hand: `enable_gqa` sends older GPUs, and fp32, to the unfused kernel.
        key, value = (x.repeat_interleave(self.heads // self.kv_heads, 1) for x in (key, value))
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)

    def merged(self, mixed: Any) -> Any:
        return functional.linear(mixed.transpose(1, 2).flatten(2), self.kernel)

    def kernel_name(self, batch: int, half: Any, trains: bool) -> str:
        table = self.turns.cosines
        heads = table.new_empty((batch, self.heads, len(table), self.width), dtype=half)
        return kernel_for(heads.requires_grad_(trains), heads, is_causal=True)


def kernel_for(query: Any, key: Any, **mask: Any) -> str:
    """PyTorch falls back in silence, so the function that makes its choice is asked."""
    choice = torch._fused_sdp_choice(query, key, key, **mask)
    return _KERNELS[choice] if 0 <= choice < len(_KERNELS) else "other"
