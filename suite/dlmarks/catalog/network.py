"""The network file: layers as a person writes them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from dlmarks.catalog.yaml_file import Count, Name, Schema


def _both_sides(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value, value)


Padding = Annotated[tuple[NonNegativeInt, NonNegativeInt], BeforeValidator(_both_sides)]
Activation = Literal["relu", "none"]


class _Layer(Schema):
    name: Name | None = None


class Conv(_Layer):
    type: Literal["conv"]
    channels: Count
    kernel: Count
    stride: Count = 1
    padding: Padding = (0, 0)
    activation: Activation = "none"


class MaxPool(_Layer):
    type: Literal["max-pool"]
    kernel: Count
    stride: Count
    padding: Padding = (0, 0)


class AveragePool(_Layer):
    """It takes no padding: frameworks disagree on whether padding counts in the divisor."""

    type: Literal["average-pool"]
    kernel: Count
    stride: Count


class Flatten(_Layer):
    type: Literal["flatten"]


class Dense(_Layer):
    type: Literal["dense"]
    units: Count
    activation: Activation = "none"


class Concat(_Layer):
    type: Literal["concat"]
    branches: Annotated[tuple["Layers", ...], Field(min_length=2)]


Layer = Annotated[
    Conv | MaxPool | AveragePool | Flatten | Dense | Concat, Field(discriminator="type")
]
Layers = Annotated[tuple[Layer, ...], Field(min_length=1)]
Concat.model_rebuild()


class NetworkFile(Schema):
    name: Name
    title: str | None = None
    # Other names that imported tables give it.
    aliases: tuple[str, ...] = ()
    source: str | None = None
    input: Annotated[tuple[Count, ...], Field(min_length=1)]
    batch: Count
    loss: Literal["softmax-cross-entropy"] = "softmax-cross-entropy"
    layers: Layers
