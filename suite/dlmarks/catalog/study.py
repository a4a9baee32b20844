"""The study file: what is timed, what is swept, and for how long."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from dlmarks.catalog import limits
from dlmarks.catalog.framework import DEFAULT_FRAMEWORKS, WantedFramework
from dlmarks.catalog.script import Script
from dlmarks.catalog.training import TrainingEntry
from dlmarks.catalog.yaml_file import Count, Name, Schema, YamlFile
from dlmarks.dimensions import MODES, PRECISIONS, Dimension, Feed, Step

# In a sweep over threads, one for each usable core.
ALL_THREADS = 0

_Processes = Annotated[Count, Field(le=limits.MOST_REPEATS)]
_Seconds = Annotated[PositiveFloat, Field(le=limits.LONGEST_S)]
_WarmupSeconds = Annotated[NonNegativeFloat, Field(le=limits.LONGEST_S)]


def _one_or_more(kind: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=kind | Annotated[list[kind], Field(min_length=1)],
    )


def _thread_count(value: object) -> object:
    if str(value).lower() == "all":
        return ALL_THREADS
    if not (str(value).isdecimal() and int(str(value)) > 0):
        raise ValueError(f"'{value}' is neither a number of threads nor `all`")
    return value


_Threads = Annotated[
    int,
    Field(le=limits.MOST_THREADS),
    BeforeValidator(_thread_count, json_schema_input_type=Count | Literal["all"]),
]


_Length = Annotated[Count, Field(le=limits.LONGEST_SEQUENCE)]
_Lengths = Annotated[tuple[_Length, ...], _one_or_more(_Length)]


class WholeTraining(Schema):
    """The length of the training that a workload is a step of."""

    steps: Count | None = None
    samples: Count | None = None

    @model_validator(mode="after")
    def _has_one_length(self) -> "WholeTraining":
        if (self.steps is None) == (self.samples is None):
            raise ValueError("give either `steps` or `samples`")
        return self

    def steps_at(self, batch: int) -> int:
        return self.steps or math.ceil((self.samples or 0) / batch)


class Workload(Schema):
    network: str
    # Left out, the network's own batch is used.
    batches: tuple[limits.Batch, ...] = ()
    # In place of the study's.
    step: Annotated[tuple[Step, ...], _one_or_more(Step)] = ()
    sequence: _Lengths = ()
    training: WholeTraining | None = None
    # Its place on a curve through several networks, such as {depth: 15}.
    curve: Annotated[dict[Name, PositiveFloat], Field(max_length=1)] = Field(default_factory=dict)


class Timing(Schema):
    processes: _Processes = 3
    warmup_s: _WarmupSeconds = 1.0
    step_s: _Seconds = 4.0
    forward_s: _Seconds = 1.5
    timeout_s: PositiveFloat = 3600.0
    # The half-width that further processes are to bring the interval to. If a study gives
    # `processes` and no target, there are no further ones.
    target_percent: Annotated[float, Field(gt=0, le=100)] | None = 2.0
    # All the cases share the sum of these, their first processes included.
    case_budget_s: PositiveFloat = 45.0


class Quick(Timing):
    batch: Annotated[tuple[limits.Batch, ...], _one_or_more(limits.Batch), Field(min_length=1)] = (
        4,
    )
    # For decoders. Other networks keep their lengths.
    sequence: _Lengths = (32,)
    # In place of the study's. These workloads keep their own batches and lengths.
    workloads: tuple[Workload, ...] = ()
    threads: tuple[_Threads, ...] | None = None
    processes: _Processes = 1
    warmup_s: _WarmupSeconds = 0.2
    step_s: _Seconds = 0.8
    forward_s: _Seconds = 0.3
    timeout_s: PositiveFloat = 600.0


class Preferences(Schema):
    """Of each list, the first that all the chosen stacks have on the GPU is taken."""

    precision: tuple[Literal[PRECISIONS], ...] = ()  # type: ignore[valid-type]
    mode: tuple[Literal[MODES], ...] = ()  # type: ignore[valid-type]


class Study(Schema):
    name: Name
    title: str | None = None
    source: str | None = None
    step: Annotated[tuple[Step, ...], _one_or_more(Step), Field(min_length=1)] = (
        "forward-backward",
    )
    feed: Annotated[tuple[Feed, ...], _one_or_more(Feed), Field(min_length=1)] = ("resident",)
    # For its networks of tokens.
    sequence: _Lengths = ()
    on_gpu: Preferences = Preferences()
    cpu_baseline: bool = True
    frameworks: Annotated[tuple[WantedFramework, ...], Field(min_length=1)] = DEFAULT_FRAMEWORKS
    # Packages to add to every stack: requirements, or files of them.
    pip: Annotated[tuple[str, ...], _one_or_more(str)] = ()
    workloads: tuple[Workload, ...] = ()
    # Swept on a CPU, at each network's first batch.
    threads: tuple[_Threads, ...] = ()
    # Swept on a GPU, as far as there are GPUs of its kind.
    ranks: tuple[Annotated[Count, Field(le=limits.MOST_RANKS)], ...] = ()
    largest_batch: bool = False
    # The sizes, in bytes, of copies between the host and the GPU.
    transfers: tuple[Annotated[int, Field(gt=0, le=1 << 34)], ...] = ()
    scripts: tuple[Script, ...] = ()
    trainings: tuple[TrainingEntry, ...] = ()
    timing: Timing = Timing()
    quick: Quick = Quick()

    def values_of(self, dimension: Dimension) -> tuple[Any, ...]:
        """Those that are swept unless a flag gives others."""
        return tuple(getattr(self, dimension.name, None) or [dimension.default])

    def varies(self, dimension: Dimension) -> bool:
        """Whether its values depend on the workload or on the device."""
        places = (self.on_gpu, self.quick, *self.workloads, *self.quick.workloads)
        return any(getattr(place, dimension.name, None) for place in places)

    @model_validator(mode="after")
    def _has_work(self) -> "Study":
        if not (self.workloads or self.transfers or self.scripts or self.trainings):
            raise ValueError("a study needs `workloads`, `trainings`, `transfers` or `scripts`")
        return self


def load_study(path: Path) -> Study:
    return YamlFile.read(path).parse(Study, name=path.stem)
