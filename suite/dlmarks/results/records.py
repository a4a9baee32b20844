"""What a run folder stores. Users keep these files, so a field is never renamed or removed."""

import re
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

import pydantic

from dlmarks.dimensions import SERVING_STEPS, TRAINING_STEPS, Dimensions
from dlmarks.files import json_sha256
from dlmarks.kind import known_task

FORMAT_VERSION = 1

Status = Literal[
    "verified",
    "unverified",
    "imported",
    "mismatch",
    "out-of-memory",
    "timeout",
    "unsupported",
    "failed",
]
# The arithmetic of each timed step, counting a backward pass as two forward ones.
FORWARD_PASSES = {
    **dict.fromkeys(("forward", *SERVING_STEPS), 1),
    **dict.fromkeys(TRAINING_STEPS, 3),
}
# The label of a GPU's cases while the other GPUs of its node are at work too.
LOADED = "loaded"
TIMED: tuple[Status, ...] = ("verified", "unverified", "imported")
# These make the exit status 1. Running out of memory is a result.
FAILURES: tuple[Status, ...] = ("mismatch", "timeout", "failed")
# These may be accidents, so resuming tries them again.
RETRIED: tuple[Status, ...] = ("timeout", "failed")
# Other load disturbs a case from this share of its cores, or else from this much of one core.
_BUSY_SHARE, _BUSY_CORES = 0.15, 0.3
# The kernel counts in hundredths of a second for each core, so less may be its rounding.
_LEAST_BUSY_S = 0.1


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def ends_in_loaded(label: str | None) -> bool:
    return (label or "").split()[-1:] == [LOADED]


class Stored(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)


class CaseKey(Stored, Dimensions):  # type: ignore[misc]  # Stored is frozen too
    host: str
    device: str
    runtime: str
    stack: str
    network: str
    batch: int
    label: str | None = None

    _task_is_known = pydantic.field_validator("task")(known_task)

    @property
    def id(self) -> str:
        """Defaults are left out of the hash, so new dimensions change no stored case's id."""
        words = re.sub(r"[^\w.-]", "-", f"{self.device}_{self.stack}_{self.network}_b{self.batch}")
        return f"{words[:160]}_{json_sha256(self.model_dump(exclude_defaults=True))[:10]}"


class OtherLoad(Stored):
    """The CPU time that other processes took from the case's cores while it was timed."""

    cpu_s: float
    wall_s: float
    cores: int

    @property
    def busy_cores(self) -> float:
        return self.cpu_s / max(self.wall_s, 1e-3)

    @property
    def is_disturbing(self) -> bool:
        """One busy process can hold up any number of threads, since they wait for each other."""
        limit = min(_BUSY_SHARE * self.cores, _BUSY_CORES)
        return self.busy_cores >= limit and self.cpu_s >= _LEAST_BUSY_S


class Samples(Stored):
    warmup_steps: int
    steps_per_block: int
    samples_ms: Annotated[
        list[Annotated[float, pydantic.Field(ge=1e-9, le=1e15)]], pydantic.Field(min_length=1)
    ]
    # When the blocks began and ended, in seconds since the epoch.
    window: tuple[float, float] | None = None
    other_load: OtherLoad | None = None

    @property
    def steps(self) -> int:
        return self.steps_per_block * len(self.samples_ms)


class Telemetry(Stored):
    """The GPU while the step was timed. None is unknown."""

    readings: int
    # The mean share of the time in which a kernel ran.
    utilisation: float | None = None
    memory_used: int | None = None
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    # For one step, from the GPU's "counter" or integrated from its "power".
    energy_j: float | None = None
    energy_method: str | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    max_pcie_generation: int | None = None
    max_pcie_width: int | None = None
    # The share of the readings in which each reason held the clock down.
    throttle: dict[str, float] | None = None
    # Since the driver was loaded, corrected or not.
    ecc_errors: int | None = None
    uncorrected_ecc_errors: int | None = None
    other_processes: int | None = None
    # Of those that were there before the worker.
    other_process_names: list[str] = []
    display_processes: list[str] = []


class Verification(Stored):
    route: str
    logits_tolerance: float
    gradient_tolerance: float | None = None
    # It holds for batch norm's statistics too.
    update_tolerance: float | None = None
    # None where a value was not finite, or where the step has no such value.
    logits_error: float | None
    loss_error: float | None
    gradient_error: float | None = None
    worst_gradient: str | None = None
    update_error: float | None = None
    worst_update: str | None = None
    statistics_error: float | None = None
    # Of the keys and values that a prefill or decoding has stored. The logits' limit holds for it.
    cache_error: float | None = None
    # Below fp32, the last layer's gradients have a tighter limit than the others.
    last_gradient_tolerance: float | None = None
    last_gradient_error: float | None = None
    worst_last_gradient: str | None = None
    # The format in which the probe's dense layer and convolution took their operands.
    products: dict[str, str] = {}
    # "own" where it is the user's or zoo's model itself, in float64. Each tensor then has a limit
    # of its own, and those above are of the tensors that came nearest to theirs.
    reference: str | None = None
    # Frameworks that agree on it had the same weights, inputs and loss.
    reference_loss: float | None = None
    median_gradient_error: float | None = None
    median_gradient_tolerance: float | None = None
    # Those that rounding alone could turn into anything, and that were only found to be there.
    unjudged_gradients: int | None = None


class Ceilings(Stored):
    """The best rates in the case's image and precision."""

    # Of a product of two square matrices of this side.
    tflops: Annotated[float, pydantic.Field(ge=1e-9, le=1e15)]
    side: int
    gb_per_s: Annotated[float, pydantic.Field(ge=1e-9, le=1e15)]


class Settings(Stored):
    precision: str
    mode: str
    # The framework's own, such as its layout.
    options: dict[str, str | bool] = {}


class Trial(Stored):
    settings: Settings
    status: Status
    reason: str | None = None
    ms: float | None = None


class Tuning(Stored):
    # None if no trial was verified.
    chosen: Settings | None
    # Only the process that made the search has them.
    trials: list[Trial] = []


class Provenance(Stored):
    cpu: str
    gpu: str | None = None
    gpu_uuid: str | None = None
    gpu_serial: str | None = None
    # Where the ranks ran, if on several nodes.
    hosts: list[str] = []
    # As CUDA gave it inside the worker. Commas separate those of several ranks.
    confirmed_uuid: str | None = None
    driver: str | None = None
    engine: str
    image: str
    image_id: str | None = None
    # Of the user's own, where Docker or Podman has it from a registry.
    registry_digest: str | None = None
    base: str | None = None
    # What that name stood for when the image was built.
    base_digest: str | None = None
    lock_hash: str | None = None
    # The versions of those on top of the image, and a hash of their files.
    added_packages: dict[str, str] = {}
    layer_hash: str | None = None
    worker_hash: str
    seed: int
    python: str | None = None
    libraries: dict[str, str | None] = {}
    layout: str | None = None
    # NCCL's and Gloo's variables, as several ranks had them.
    collective_settings: dict[str, str] = {}


class Metric(Stored):
    name: str
    value: float
    unit: str | None = None
    # Which way is an improvement, where the study says so.
    better: Literal["higher", "lower"] | None = None


class Feeding(Stored):
    """How a loader of real data kept up. `worker/messages.py` explains each field."""

    workers: int
    steps: pydantic.PositiveInt
    seconds: pydantic.PositiveFloat
    waited_s: float
    runs_ahead: bool
    shares_cores: bool
    synthetic: Samples
    reading_s: float


class HeldOutTest(Stored):
    step: int
    epoch: float
    # These count from when the data was first touched, to the end of this test.
    seconds: pydantic.PositiveFloat
    energy_j: float | None = None
    # None where the loss was not finite, and where the data has no such measure.
    loss: float | None
    accuracy: float | None = None
    perplexity: float | None = None


class Learning(Stored):
    """A training on real data, with one seed."""

    dataset: str
    seed: int
    # One of `accuracy` and `perplexity` is a number.
    target: dict[str, float | None]
    tests: Annotated[list[HeldOutTest], pydantic.Field(min_length=1)]

    @property
    def first_on_target(self) -> HeldOutTest | None:
        if most := self.target.get("perplexity"):
            return next((t for t in self.tests if t.perplexity and t.perplexity <= most), None)
        least = self.target.get("accuracy") or 1
        return next((t for t in self.tests if t.accuracy and t.accuracy >= least), None)

    @property
    def summary(self) -> str:
        last, first = self.tests[-1], self.first_on_target
        end = f"perplexity {last.perplexity:.1f}" if last.perplexity else "diverged"
        end = end if last.accuracy is None else f"accuracy {last.accuracy:.2%}"
        return f"{end}, on target after {first.seconds:.1f} s" if first else f"{end}, target missed"


class ImageFiles(Stored):
    """What was found in the user's own folder."""

    count: int
    # Those that were decoded, or that failed to be.
    tried: int
    # Why, by their paths in the folder.
    unreadable: dict[str, str]
    # How often the loader went through them all. After once, they come from memory.
    passes: float


class Record(Stored):
    """One attempt at one process of one case."""

    format_version: int = FORMAT_VERSION
    key: CaseKey
    process: int
    attempt: int
    status: Status
    reason: str | None = None
    # Where the failure is of a known kind.
    cause: str | None = None
    fix: str | None = None
    started: str
    wall_s: float
    rerun: str
    provenance: Provenance
    parameters: int | None = None
    # Of one sample of a model, which a plan cannot count.
    macs: int | None = None
    tokens: int | None = None
    verification: Verification | None = None
    # What each step had to do in this framework, and not in others, to give the same result.
    extra_work: list[str] = []
    first_step_ms: float | None = None
    # In the compiled mode: whether an earlier process had filled the compile cache.
    had_cache: bool | None = None
    options: dict[str, str | bool] = {}
    tuning: Tuning | None = None
    # Only one process of each stack, precision and number of threads measures them.
    ceilings: Ceilings | None = None
    step: Samples | None = None
    forward: Samples | None = None
    # On several ranks: the same step without its all-reduce.
    local_step: Samples | None = None
    # In bytes: the process's on the host, and the framework's own allocator's on a GPU.
    peak_memory: int | None = None
    device_memory: int | None = None
    # What the second counts: allocated, reserved, compiled or since-start. None is the last.
    device_memory_method: str | None = None
    telemetry: Telemetry | None = None
    # Results other than times, such as what a script printed.
    metrics: list[Metric] = []
    # Of real data.
    feeding: Feeding | None = None
    learning: Learning | None = None
    image_files: ImageFiles | None = None
    # The batch that a search ended at, and that the samples are of.
    found_batch: int | None = None
    # The share of the process's wall time for which a hypervisor withheld its CPUs.
    cpu_steal: float | None = None

    @pydantic.model_validator(mode="after")
    def _timed_status_has_samples(self) -> "Record":
        if (self.status in TIMED) != bool(self.step or self.metrics):
            raise ValueError(f"the status {self.status} does not fit the samples")
        return self

    @property
    def precision(self) -> str:
        chosen = self.tuning.chosen if self.tuning else None
        return chosen.precision if chosen else self.key.precision

    @property
    def disturbance(self) -> OtherLoad | None:
        """The worst load of other processes that spoils one of its times."""
        loads = (s.other_load for s in (self.step, self.forward, self.local_step) if s)
        disturbing = (load for load in loads if load and load.is_disturbing)
        return max(disturbing, key=lambda load: load.busy_cores, default=None)

    @property
    def name(self) -> str:
        return f"{self.key.id}/p{self.process}-a{self.attempt}"


class HostInfo(Stored):
    name: str
    cpu: str
    allowed_cores: int
    node_cores: int
    system: str
    # Those that the run could see.
    gpus: int | None = None


class DeviceInfo(Stored):
    name: str
    model: str
    capability: str | None = None
    driver: str | None = None
    memory: int | None = None


class StackInfo(Stored):
    name: str
    framework: str
    version: str | None
    cuda: str | None = None
    cudnn: str | None = None
    released: str | None = None
    # Covers the lock, the variables and the set-up steps. None with --python.
    recipe_hash: str | None = None
    # The user's own, and with --image its id.
    image: str | None = None
    image_id: str | None = None


class NetworkInfo(Stored):
    name: str
    title: str
    # None for a transfer or a script.
    parameters: int | None
    macs: int | None
    graph_hash: str
    tokens: int | None = None
    bytes: int | None = None


class PlannedCase(Stored):
    key: CaseKey
    baseline: bool = False
    training_steps: int | None = None
    curve: tuple[str, float] | None = None
    # Of one sample, where its length or its step makes them other than its network's.
    macs: int | None = None
    tokens: int | None = None
    # The weights, keys and values that a decoding step reads.
    values_read: int | None = None


class SkippedFramework(Stored):
    framework: str
    device: str
    reason: str


class Manifest(Stored):
    format_version: int = FORMAT_VERSION
    id: str
    created: str
    dlmarks_version: str
    command: str
    study: str
    quick: bool
    processes: int
    method: dict[str, Any]
    worker_hash: str
    host: HostInfo
    devices: list[DeviceInfo]
    stacks: list[StackInfo]
    networks: list[NetworkInfo]
    cases: list[PlannedCase]
    skipped: list[SkippedFramework] = []
    # In a check of every GPU, the serial number or else the UUID of the one that this is of.
    unit: str | None = None

    @pydantic.model_validator(mode="after")
    def _cases_are_described(self) -> "Manifest":
        described = {
            "device": {device.name for device in self.devices},
            "stack": {stack.name for stack in self.stacks},
            "network": {network.name for network in self.networks},
        }
        for case in self.cases:
            for field, names in described.items():
                if getattr(case.key, field) not in names:
                    raise ValueError(
                        f"a case names the unlisted {field} {getattr(case.key, field)}"
                    )
        return self
