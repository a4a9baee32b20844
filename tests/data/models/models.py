"""Small PyTorch models, written as users write them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from blocks import block
from torch import nn
from torch.nn import functional


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.down, self.low = block(3, width), block(width, 2 * width)
        self.up, self.head = block(3 * width, width), nn.Conv2d(width, 2, 1)
        self.unused = nn.Linear(2, 2)

    def forward(self, images):
        high = self.down(images)
        low = functional.interpolate(self.low(functional.max_pool2d(high, 2)), scale_factor=2)
        return self.head(functional.dropout(self.up(torch.cat([high, low], 1)), 0.2, self.training))


def unet(batch):
    width = json.loads(Path("widths.json").read_text())["width"]
    masks = torch.randint(0, 2, (batch, 16, 16))
    return UNet(width), torch.randn(batch, 3, 16, 16), lambda x: functional.cross_entropy(x, masks)


@dataclass
class Tagged:
    tags: torch.Tensor
    best: torch.Tensor
    summary: dict


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(50, 16), nn.LSTM(16, 16, batch_first=True)
        self.attend = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.head = nn.LazyLinear(5)

    def forward(self, tokens, scale, shift):
        hidden = self.attend(self.lstm(self.embed(tokens))[0]) * scale + shift
        tags = self.head(hidden)
        return Tagged(tags.flatten(0, 1), tags.argmax(-1), {"mean": hidden.mean()})


def tagger(batch):
    tokens = np.random.default_rng().integers(0, 50, (batch, 7))
    return Tagger(), {"tokens": tokens, "scale": 2.0, "shift": torch.randn(16)}


class TimeFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(6, 6)

    def forward(self, steps, start):
        return self.gru(steps, start)


def time_first(batch):
    """As many steps as samples, so that its first axis only seems to be the batch."""
    return TimeFirst(), (torch.randn(batch, batch, 6), torch.randn(1, batch, 6))


def many_rows(batch):
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8))
    return model, torch.randn(batch, 20_000, 8), lambda outputs: outputs.exp().mean()


class Odd(nn.Linear):
    def __init__(self, then):
        super().__init__(6, 6)
        self.then = then

    def forward(self, values):
        return self.then(super().forward(values))


def only_in_fp32(batch):
    mixing = torch.randn(6, 6)
    return Odd(lambda values: values @ mixing), torch.randn(batch, 6)


def noisy(batch):
    return Odd(lambda values: values + torch.randn_like(values)), torch.randn(batch, 6)


def silent(batch):
    return Odd(lambda values: values * 0), torch.randn(batch, 6)


def same_samples(batch):
    return Odd(torch.tanh), torch.ones(batch, 6)


def unrepeatable(batch):
    return Odd(torch.tanh), np.random.RandomState().randn(batch, 6)


def gives_nan(batch):
    return nn.Sequential(Odd(torch.log), nn.Linear(6, 2)), torch.randn(batch, 6)


def nan_loss(batch):
    return Odd(torch.tanh), torch.randn(batch, 6), lambda outputs: outputs.log().mean()


def loss_of_each(batch):
    return Odd(torch.tanh), torch.randn(batch, 6), lambda outputs: outputs.sum(1)


def model_alone(batch):
    return nn.Linear(6, 6)


def wrong_shape(batch):
    return UNet(4), torch.randn(batch, 3, 15, 15)


def needs_a_package(batch):
    import sklearn

    return sklearn


class Caching(nn.Linear):
    table = None

    def forward(self, values):
        if self.table is None:
            self.table = torch.linspace(0, 1, 6)
        return super().forward(values + self.table)


def caching(batch):
    return Caching(6, 6), torch.randn(batch, 6)
