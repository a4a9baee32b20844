"""Layers as a person writes them in a network file."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat

from dlmarks.catalog.yaml_file import Count, Name, Schema


def _both_sides(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value, value)


Padding = Annotated[
    tuple[NonNegativeInt, NonNegativeInt],
    BeforeValidator(
        _both_sides, json_schema_input_type=NonNegativeInt | tuple[NonNegativeInt, NonNegativeInt]
    ),
]
Activation = Literal["relu", "sigmoid", "tanh", "gelu", "gelu-tanh", "none"]
Fraction = Annotated[float, Field(gt=0, lt=1)]


class _Layer(Schema):
    name: Name | None = None


class Conv(_Layer):
    type: Literal["conv"]
    channels: Count
    kernel: Count
    stride: Count = 1
    padding: Padding = (0, 0)
    bias: bool = True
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
    bias: bool = True
    # The kernel is the embedding's table.
    tied: bool = False
    activation: Activation = "none"


class BatchNorm(_Layer):
    type: Literal["batch-norm"]
    # Older cuDNN takes no smaller one.
    epsilon: Annotated[float, Field(ge=1e-5)] = 1e-5
    # The weight of the new batch in the stored statistics.
    momentum: Annotated[float, Field(ge=0.001, lt=1)] = 0.1
    activation: Activation = "none"


class LayerNorm(_Layer):
    type: Literal["layer-norm"]
    epsilon: PositiveFloat = 1e-5


class ResponseNorm(_Layer):
    """x / (offset + alpha * sum of squares within `radius` channels) ** beta, in cuDNN's limits."""

    type: Literal["lrn"]
    radius: Annotated[int, Field(ge=1, le=7)]
    alpha: PositiveFloat
    beta: Annotated[float, Field(ge=0.01)] = 0.75
    offset: Annotated[float, Field(ge=1e-5)] = 1.0


class Dropout(_Layer):
    type: Literal["dropout"]
    rate: Fraction


class Embedding(_Layer):
    type: Literal["embedding"]
    vocabulary: Annotated[int, Field(ge=2)]
    units: Count


class Lstm(_Layer):
    type: Literal["lstm"]
    units: Count
    # A training step starts from the state in which the last one ended.
    carry_state: bool = False


class Attention(_Layer):
    type: Literal["attention"]
    heads: Count
    causal: bool = False


class RmsNorm(_Layer):
    type: Literal["rms-norm"]
    epsilon: PositiveFloat = 1e-5


class RotaryAttention(_Layer):
    """Llama's: causal, with no biases, and with queries that may share their keys and values."""

    type: Literal["rotary-attention"]
    heads: Count
    # Left out, each head has its own.
    kv_heads: Count | None = None
    theta: Annotated[float, Field(gt=1)] = 10_000.0
    # Llama 3's factor, by which the slowest turns are slowed further.
    stretch: Annotated[float, Field(ge=1)] = 1.0


class SwiGlu(_Layer):
    type: Literal["swiglu"]
    # Of the hidden layer.
    units: Count


class ToTokens(_Layer):
    type: Literal["to-tokens"]


class ClassToken(_Layer):
    type: Literal["class-token"]


class PositionEmbedding(_Layer):
    type: Literal["position-embedding"]


class PickToken(_Layer):
    type: Literal["pick-token"]
    position: Literal["first", "last"]


class Concat(_Layer):
    type: Literal["concat"]
    branches: Annotated[tuple["Layers", ...], Field(min_length=2)]


class Residual(_Layer):
    type: Literal["residual"]
    layers: "Layers"
    shortcut: tuple["Layer", ...] = ()
    activation: Activation = "none"


class Repeat(_Layer):
    type: Literal["repeat"]
    times: Count
    layers: "Layers"


Simple = (
    Conv
    | MaxPool
    | AveragePool
    | Flatten
    | Dense
    | BatchNorm
    | LayerNorm
    | ResponseNorm
    | Dropout
    | Embedding
    | Lstm
    | Attention
    | RmsNorm
    | RotaryAttention
    | SwiGlu
    | ToTokens
    | ClassToken
    | PositionEmbedding
    | PickToken
)
Layer = Annotated[Simple | Concat | Residual | Repeat, Field(discriminator="type")]
Layers = Annotated[tuple[Layer, ...], Field(min_length=1)]
Concat.model_rebuild()
Residual.model_rebuild()
Repeat.model_rebuild()
