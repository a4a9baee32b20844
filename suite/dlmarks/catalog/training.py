"""A study's entry for a training on real data: its schedule, and the target that it is to reach."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from dlmarks.catalog.yaml_file import Count, Name, Schema

_Share = Annotated[float, Field(gt=0, le=1)]


class Target(Schema):
    """On the test set."""

    accuracy: _Share | None = None
    perplexity: Annotated[float, Field(gt=1)] | None = None

    @model_validator(mode="after")
    def _is_one(self) -> "Target":
        if (self.accuracy is None) == (self.perplexity is None):
            raise ValueError("give either `accuracy` or `perplexity`")
        return self


class Decay(Schema):
    """Multiplies the rate before each epoch that comes after the first `after_epochs`."""

    factor: _Share = 1
    after_epochs: Count = 1


class Pixels(Schema):
    """On their scale of 0 to 255."""

    mean: float = 127.5
    deviation: PositiveFloat = 127.5


class Augmentation(Schema):
    flip: bool = False
    # The most that is added to or taken from all of an image's pixels.
    brightness: NonNegativeFloat = 0
    # The most by which the factor on its contrast differs from 1.
    contrast: Annotated[float, Field(ge=0, lt=1)] = 0


class Spread(Schema):
    """Of uniform random values."""

    mean: float = 0
    deviation: NonNegativeFloat = 0


class QuickTraining(Schema):
    """One epoch of at most so many steps."""

    steps: Count = 100
    target: Target | None = None


class TrainingEntry(Schema):
    # By default the network's.
    name: Name | None = None
    network: str
    dataset: str
    target: Target
    epochs: Annotated[Count, Field(le=100_000)]
    tests_per_epoch: Count = 1
    # By default the network's.
    rate: NonNegativeFloat | None = None
    decay: Decay = Decay()
    shuffle: bool = True
    # So many of the first training samples are not used.
    leave_out: NonNegativeInt = 0
    pixels: Pixels | Literal["per-image"] = Pixels()
    augment: Augmentation = Augmentation()
    # The decay of a moving average of the weights, which is then what is tested.
    weight_average: Annotated[float, Field(gt=0, lt=1)] | None = None
    # By patterns of their names, of which the last that matches counts.
    weights: dict[str, Spread] = Field(default_factory=dict)
    quick: QuickTraining = QuickTraining()
