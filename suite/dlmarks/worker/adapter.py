"""What the worker needs from a framework."""

import importlib.util
import os
from abc import ABC, abstractmethod
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

from .channel import Channel
from .host import collector_paused
from .messages import FrameworkJob, Json, NetworkJob
from .nvidia.identity import confirm_gpus
from .seeded import Array, Batch, named_statistics, random_batch

Named = Iterator[Tuple[str, Array]]

# At its real learning rate, a network learns its one batch by heart or diverges within seconds,
# and zeros and NaNs run at another speed. The arithmetic is the same at any rate.
_TIMED_SHARE_OF_RATE = 1e-9
# Keeps small gradients from vanishing in fp16. It is fixed, since the gradients' sizes are.
_FP16_LOSS_SCALE = 256.0
# In mixed precision, the layers whose operands are rounded to 16 bits, and those that work in 32.
# The rest keep their input's type. Not every framework has a 16-bit LSTM, so none uses one.
IN_16_BITS = ("conv", "dense", "attention", "rotary-attention", "swiglu")
IN_FP32 = ("lstm", "lrn", "layer-norm", "rms-norm")


class Outputs(NamedTuple):
    """The framework's own tensors, perhaps still being computed."""

    loss: Any
    logits: Any
    gradients: Any = None


class CaseError(Exception):
    """A failure that the message explains in full."""


class Unsupported(CaseError):
    """The framework cannot express the case; the message says what it lacks."""


def trains(job: FrameworkJob) -> bool:
    return job["step"].startswith("forward-backward")


def serves(job: FrameworkJob) -> bool:
    return job["step"] in ("prefill", "decode")


class Adapter(ABC):
    """Builds the job's network on the job's device, with the seeded weights."""

    layout = ""
    # The steps after the first that still run another way than the timed ones.
    settling_steps = 0
    # Whether batch norm divides the variance that it stores by one less than the count.
    stores_unbiased_variance = True
    # What `device_memory` counts; docs/checks.md explains each.
    memory_method = "since-start"

    def __init__(self, job: NetworkJob) -> None:
        self._seed: int = job["seed"]
        self._batch_size: int = job["batch"]
        self._network: Json = job["network"]
        self._training: Json = job["network"]["training"]
        self._sums_tokens = "labels" in self._network and self._training["token_loss"] == "sum"
        self._on_gpu: bool = job["device"] == "gpu"
        self._trains: bool = trains(job)
        self._updates: bool = job["step"] == "forward-backward-update"
        self._feeds_from_host: bool = job["feed"] == "host"
        self._precision: str = job["precision"]
        self._compiles: bool = job["mode"] == "compiled"
        self._loss_scale = _FP16_LOSS_SCALE if self._precision == "fp16" else 1.0
        # The framework's own settings that are in use, and others that might be faster.
        self.options: Json = {}
        self.other_options: List[Json] = []
        self._batch: Tuple[Any, ...] = ()
        # What each step must do here, and not in other frameworks, to give the same result.
        self.extra_work: List[str] = []

    def load(self, batch: Batch) -> None:
        """Sets the batch for all later steps, and clears the state that LSTMs carry."""
        self._batch = ()
        on_host = self._stage(batch)
        self._batch = on_host if self._feeds_from_host else self._to_device(on_host)
        self._clear_carried_state(len(batch.labels))
        self.wait(Outputs(None, self._batch))

    def load_timed_batch(self) -> None:
        self.load(random_batch(self._seed, "timed", self._network, self._batch_size))

    def _seeded_state(self) -> Named:
        return named_statistics(self._seed, self._network)

    def step(self) -> Outputs:
        """The job's step, with its feed. This very call is verified and timed."""
        return self._train(*self._fed()) if self._trains else self.forward()

    def forward(self) -> Outputs:
        """Inference and its loss: stored statistics, no dropout, nothing kept for a backward."""
        return self._infer(*self._fed())

    def _fed(self) -> Tuple[Any, ...]:
        return self._to_device(self._batch) if self._feeds_from_host else self._batch

    def prepare_for_timing(self) -> None:
        self.control(self._training["optimiser"]["rate"] * _TIMED_SHARE_OF_RATE, dropout=True)

    @abstractmethod
    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        """Inputs and labels in pageable host memory, in the types and layout that a step takes."""

    @abstractmethod
    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        """A fresh copy, on a CPU too."""

    @abstractmethod
    def _clear_carried_state(self, batch_size: int) -> None: ...

    @abstractmethod
    def _train(self, inputs: Any, labels: Any) -> Outputs:
        """Forward, loss, the gradient of every weight, and the update if the job has one."""

    @abstractmethod
    def _infer(self, inputs: Any, labels: Any) -> Outputs: ...

    @abstractmethod
    def control(self, rate: float, dropout: bool) -> None:
        """Sets the learning rate and switches dropout, without building the graph again."""

    @abstractmethod
    def restore(self) -> None:
        """Puts back the seeded statistics, and the seeded weights if steps update them."""

    @abstractmethod
    def wait(self, outputs: Outputs) -> None:
        """Returns when the device has finished all work so far."""

    @abstractmethod
    def to_host(self, tensor: Any) -> Array: ...

    @abstractmethod
    def own_weights(self) -> Named:
        """In the framework's own layout, and valid only until the next step."""

    @abstractmethod
    def own_gradients(self, outputs: Outputs) -> Named:
        """Before any clipping, laid out as `own_weights` are."""

    def gradients(self, outputs: Outputs) -> Named:
        """Laid out as the seeded weights are."""
        return self.own_gradients(outputs)

    def clipping_norm(self) -> Optional[float]:
        """The norm by which the last step clipped, if the framework gives it."""
        return None

    @abstractmethod
    def statistics(self) -> Named:
        """The means and variances that batch norm has stored."""

    @abstractmethod
    def drop(self, name: str, values: Array) -> Array:
        """Applies one dropout layer alone, as a training step would now."""

    @abstractmethod
    def device_of(self, outputs: Outputs) -> str:
        """Where the outputs were computed: "cpu" or "gpu"."""

    def reset_device_memory(self) -> None:  # noqa: B027
        """Forgets the peak so far, which autotuning may have put at several times the step's."""

    @abstractmethod
    def device_memory(self) -> Optional[int]:
        """The most bytes of a GPU that the steps have needed; None on a CPU."""

    @abstractmethod
    def parameter_count(self) -> int:
        """By the framework's own reckoning."""

    @abstractmethod
    def libraries(self) -> Json:
        """The versions that are really loaded."""

    def products(self, rows: Array, images: Array, kernel: Array) -> Dict[str, Array]:
        """What a `dense` layer and a 1x1 `conv` give, as a step would compute them now.

        Samples come first. A framework that knows only fp32 need not answer.
        """
        return {}

    def trace_count(self) -> int:
        """How often the graph has been built."""
        return 0

    def local_step(self) -> Outputs:
        """The step without its all-reduce, which one rank has none of."""
        return self.step()

    def gradients_of_ranks(self, outputs: Outputs) -> Iterator[Named]:
        """As each of this process's ranks holds them."""
        yield self.gradients(outputs)

    def slowest(self, seconds: float) -> float:
        """The longest time of all the case's processes, each of which waits here for the rest."""
        return seconds

    def first_complaint(self, own: Optional[str]) -> Optional[str]:
        """The same in all the case's processes, so that they go on or stop together."""
        return own


def compile_cache() -> Optional[str]:
    """A folder that the driver keeps between the processes of one case."""
    return os.environ.get("DLMARKS_COMPILE_CACHE")


def adapter_module(job: FrameworkJob, part: str, lack: str) -> Any:
    """One module of the framework's folder."""
    package = ".adapters." + job["framework"]
    for name in (package, f"{package}.{part}"):
        if not importlib.util.find_spec(name, __package__):
            raise Unsupported("this stack " + lack)
    if importlib.util.find_spec(package + ".switches", __package__):
        importlib.import_module(package + ".switches", __package__).before_import(job)
    with collector_paused():
        return importlib.import_module(name, __package__)


def create_adapter(job: NetworkJob) -> Adapter:
    if "loader" in job:
        module = adapter_module(job, "fed", "has no input pipeline")
        kind = module.MODEL_ADAPTER if "model" in job else module.ADAPTER
    elif "model" in job:
        module = adapter_module(job, "model", "runs no models")
        kind = module.PARALLEL_ADAPTER if job["ranks"] > 1 else module.ADAPTER
    elif serves(job):
        kind = adapter_module(job, "serving", "can neither prefill nor decode").ADAPTER
    elif job["sharding"] == "full":
        kind = adapter_module(job, "sharded", "cannot shard its weights").ADAPTER
    elif job["ranks"] > 1:
        kind = adapter_module(job, "parallel", "runs on one rank only").ADAPTER
    else:
        kind = adapter_module(job, "adapter", "has no adapter").ADAPTER
    adapter: Adapter = kind(job)
    adapter.prepare_for_timing()
    return adapter


def open_adapter(job: NetworkJob, channel: Channel) -> Adapter:
    """Also tells the driver what it runs with, and on which GPU."""
    adapter = create_adapter(job)
    channel.send(layout=adapter.layout, libraries=adapter.libraries())
    channel.send(options=adapter.options, other_options=adapter.other_options)
    if job.get("gpu_uuid"):
        channel.send(confirmed_uuid=confirm_gpus(job["gpu_uuid"], job.get("local_rank")))
    return adapter
