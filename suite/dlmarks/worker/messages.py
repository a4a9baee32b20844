"""What the driver and the worker tell each other. Both import this file, and mypy holds them to it.

A task that needs more keys declares them in its own module, as a subclass of one of these jobs.
"""

from typing import TYPE_CHECKING, Any, Dict, List, Optional, Sequence, Tuple, Union

if TYPE_CHECKING:
    from typing import TypedDict as TypedDict
else:

    class TypedDict(dict):
        """Python 3.6 has none, and a message is a plain dict either way."""

        def __init_subclass__(cls, total=True):
            pass


Json = Dict[str, Any]
# A framework's own settings, such as its layout.
Options = Dict[str, Union[str, bool]]


class _Placement(TypedDict, total=False):
    """Added on a job's way to its process."""

    # Commas separate several.
    gpu_uuid: str
    node: int
    rendezvous: Tuple[str, int]
    rank: int
    local_rank: int


class Job(_Placement):
    # The module of `tasks` that carries it out.
    task: str
    threads: int
    cpus: Sequence[int]


class Budgets(TypedDict):
    warmup_s: float
    step_s: float
    forward_s: float


class FrameworkJob(Job):
    # The folder of `adapters`.
    framework: str
    # "cpu" or "gpu".
    device: str
    # Empty on a CPU.
    capability: List[int]
    shares_host_memory: bool
    timing: Budgets
    options: Options
    # The case's dimensions.
    precision: str
    mode: str
    step: str
    feed: str
    ranks: int
    nodes: int
    sequence: Optional[int]
    sharding: str


class NetworkJob(FrameworkJob):
    network: Json
    # None for a model, which only its framework can count.
    parameters: Optional[int]
    batch: int
    seed: int


class MeasuringJob(NetworkJob):
    # The reference's numbers for this batch, and their limits.
    expected: Json
    time_mismatches: bool
    ceilings: bool


class ModelSource(TypedDict):
    name: str
    # None for the user's own file, which is `script`.
    zoo: Optional[str]
    script: Optional[str]
    # The function, or the name in the zoo.
    entry: str
    runs_remote_code: bool
    uses_keras: bool
    # In Base64, by their paths in the model's folder.
    files: Dict[str, str]


class Survey(TypedDict):
    """What one pass of a model in fp32 on the CPU has shown."""

    # Of one sample.
    macs: Optional[int]
    tokens: Optional[int]
    input_bytes: int
    # Its kinds of convolution and any recurrent layer, on which choices and limits depend.
    layers: List[Json]
    # What its batch norms are to have stored, so that inference gives values of a usual size.
    statistics: Dict[str, List[float]]


class Setup(TypedDict):
    precision: str
    device: str
    ranks: int
    # Those of a small network. A model's own are never tighter.
    least_limits: Json


class _FoundOfModel(TypedDict, total=False):
    survey: Survey
    # In a job on the CPU that prepares for a case: that of the case.
    limits_for: Setup
    # The float64 results and their limits, or the `obstacle` to having any.
    expected: Json


class ModelJob(NetworkJob, _FoundOfModel):
    model: ModelSource


class OtherLoad(TypedDict):
    """The CPU time that other processes took from the case's cores, and in how long a time."""

    cpu_s: float
    wall_s: float
    # One for a GPU's case, whose launches wait for one core.
    cores: int


class _Surroundings(TypedDict, total=False):
    other_load: Optional[OtherLoad]


class Samples(_Surroundings):
    warmup_steps: int
    steps_per_block: int
    samples_ms: List[float]
    # When the blocks began and ended, in seconds since the epoch.
    window: Tuple[float, float]


class _Direction(TypedDict, total=False):
    # "higher" or "lower", where the study says which is better.
    better: Optional[str]


class Metric(_Direction):
    name: str
    value: float
    unit: Optional[str]


class Feeding(TypedDict):
    """How a loader of real data kept up with the steps."""

    workers: int
    steps: int
    # Of those steps, and the part of it for which the loader kept them waiting.
    seconds: float
    waited_s: float
    # Whether the device may still have had work queued meanwhile.
    runs_ahead: bool
    # Whether the workers ran on the very cores that took the steps.
    shares_cores: bool
    # The same step on a synthetic batch.
    synthetic: Samples
    # How long reading those steps' samples takes, with no decoding.
    reading_s: float


class Learning(TypedDict):
    dataset: str
    seed: int
    target: Json
    # `results.records.HeldOutTest` has their keys.
    tests: List[Json]


class Answer(TypedDict, total=False):
    """It grows as the job proceeds, so that of a dead worker lacks the later keys."""

    phase: str
    status: str
    reason: Optional[str]
    lost_a_peer: bool

    # These go into the provenance of the case's record.
    python: str
    libraries: Json
    layout: str
    confirmed_uuid: Optional[str]

    # These go into the record, which has fields of the same names.
    parameters: int
    macs: Optional[int]
    tokens: Optional[int]
    verification: Json
    options: Options
    extra_work: List[str]
    first_step_ms: float
    step: Samples
    forward: Samples
    local_step: Samples
    metrics: List[Metric]
    feeding: Feeding
    learning: Learning
    image_files: Json
    ceilings: Optional[Json]
    peak_memory: int
    device_memory: Optional[int]
    device_memory_method: Optional[str]

    # Settings that a search for the fastest may try.
    other_options: List[Options]

    # Of the tasks that measure no case.
    reference: Json
    survey: Survey
    inventory: Json
    host_s: List[float]
    event_s: List[float]
    reached: str
    loaded: List[str]
    notes: List[str]
    device_bytes: Optional[int]
    usable_share: float
    health: Json
    has_hung: bool
    has_died: bool
    # Of the ranks that sent `health`: each one's own answer, under its number.
    by_rank: Json


def drop_times(answer: Answer) -> None:
    answer.pop("step", None)
    answer.pop("forward", None)
    answer.pop("local_step", None)
