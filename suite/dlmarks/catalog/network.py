"""The network file: its input, its layers and how it is trained."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from dlmarks.catalog.layers import Fraction, Layers
from dlmarks.catalog.limits import Batch
from dlmarks.catalog.yaml_file import Count, Name, Schema


class Sgd(Schema):
    type: Literal["sgd"]
    rate: PositiveFloat = 0.01


class Momentum(Schema):
    type: Literal["momentum"]
    rate: PositiveFloat = 0.01
    momentum: Fraction = 0.9


class _AdamFamily(Schema):
    rate: PositiveFloat = 0.001
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    epsilon: PositiveFloat = 1e-8


class Adam(_AdamFamily):
    type: Literal["adam"]


class AdamW(_AdamFamily):
    type: Literal["adamw"]
    weight_decay: NonNegativeFloat = 0.01


class Adadelta(Schema):
    type: Literal["adadelta"]
    rate: PositiveFloat = 1.0
    rho: Fraction = 0.9
    epsilon: PositiveFloat = 1e-6


Optimiser = Annotated[Sgd | Momentum | Adam | AdamW | Adadelta, Field(discriminator="type")]


class Training(Schema):
    optimiser: Optimiser = Sgd(type="sgd")
    # The limit on the L2 norm of all gradients together.
    clip_norm: PositiveFloat | None = None
    # Patterns of weights' names. Each weight adds its factor times half its sum of squares.
    l2: dict[str, PositiveFloat] = Field(default_factory=dict)
    # Whether a sample's loss is the mean or the sum over its tokens.
    token_loss: Literal["mean", "sum"] = "mean"


class NetworkFile(Schema):
    name: Name
    title: str | None = None
    # Other names that imported tables give it.
    aliases: tuple[str, ...] = ()
    source: str | None = None
    input: Annotated[tuple[Count, ...], Field(min_length=1)]
    batch: Batch
    loss: Literal["softmax-cross-entropy"] = "softmax-cross-entropy"
    training: Training = Training()
    layers: Layers
