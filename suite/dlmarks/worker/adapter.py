"""What the worker needs from a framework."""

import importlib
from abc import ABC, abstractmethod
from typing import Any, Iterator, NamedTuple, Tuple

from .seeded import Array, Batch, Json


class Outputs(NamedTuple):
    """The framework's own tensors, perhaps still being computed."""

    loss: Any
    logits: Any
    gradients: Any = None


class CaseError(Exception):
    """A failure that the message explains in full."""


class Adapter(ABC):
    """Builds the job's network on the job's device, with the seeded weights."""

    layout = ""

    @abstractmethod
    def __init__(self, job: Json) -> None: ...

    @abstractmethod
    def load(self, batch: Batch) -> None:
        """Puts the batch on the device, for all later steps."""

    @abstractmethod
    def step(self) -> Outputs:
        """Forward, loss, and the gradient of every weight. This very call is verified and timed."""

    @abstractmethod
    def forward(self) -> Outputs:
        """Forward and loss, keeping nothing for a backward pass."""

    @abstractmethod
    def wait(self, outputs: Outputs) -> None:
        """Returns when the device has finished all work so far."""

    @abstractmethod
    def to_host(self, tensor: Any) -> Array: ...

    @abstractmethod
    def gradients(self, outputs: Outputs) -> Iterator[Tuple[str, Array]]:
        """Each weight's name and gradient, laid out as the seeded weights are."""

    @abstractmethod
    def device_of(self, outputs: Outputs) -> str:
        """Where the outputs were computed: "cpu" or "gpu"."""

    @abstractmethod
    def parameter_count(self) -> int:
        """By the framework's own reckoning."""

    @abstractmethod
    def libraries(self) -> Json:
        """The versions that are really loaded."""

    def trace_count(self) -> int:
        """How often the graph has been built."""
        return 0


def create_adapter(job: Json) -> Adapter:
    module = importlib.import_module(".adapters." + job["framework"], __package__)
    adapter: Adapter = module.ADAPTER(job)
    return adapter
