"""What PyTorch 2 has built in, as users of PyTorch 1 wrote it."""

import math
from typing import Any

import torch
from torch import nn


class TanhGelu(nn.Module):  # type: ignore[misc]
    def forward(self, inputs: Any) -> Any:
        inner = math.sqrt(2 / math.pi) * (inputs + 0.044715 * inputs.pow(3))
        return 0.5 * inputs * (1 + torch.tanh(inner))


def scaled_dot_product_attention(query: Any, key: Any, value: Any, is_causal: bool) -> Any:
    scores = query @ key.transpose(-1, -2) / math.sqrt(query.shape[-1])
    if is_causal:
        positions = torch.arange(scores.shape[-1], device=scores.device)
        scores = scores.masked_fill(positions[None] > positions[:, None], -math.inf)
    return scores.softmax(-1) @ value
