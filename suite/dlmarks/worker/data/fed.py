"""What a framework's adapter gains when its own loader feeds it with real data."""

import importlib
import os
import time
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator, Tuple, cast

from .. import seeded
from ..adapter import Adapter, Outputs, Unsupported
from ..messages import Feeding, Json, MeasuringJob, NetworkJob, Samples
from ..models.adapter import ModelAdapter
from .batches import Batches

if TYPE_CHECKING:
    from .images import Images

# A batch on the host: inputs and labels, and from a folder also each image's place in the order.
Loaded = Tuple[Any, ...]


class FedJob(MeasuringJob):
    # Has the number of `workers`. With none, batches are made between the steps.
    loader: Json


def data_folder() -> Path:
    return Path(os.environ["DLMARKS_DATA_FOLDER"])


def imported(module: str, package: str) -> Any:
    """A stack gets these as added packages, but an environment from --python does not."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Unsupported(f"its loader needs the package {package}: {error}") from None


class FedAdapter(Adapter):
    """It comes before the framework's own adapter among a class's bases."""

    # A loader gives images with their channels last. A model sets this to what it takes.
    takes_channels_first = False

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self.workers: int = cast(FedJob, job)["loader"]["workers"]
        # Whether a step returns before the device has finished it.
        self.runs_ahead = self._on_gpu
        self.shares_cores = bool(self.workers) and not self._on_gpu

    def compile_the_rest(self, averages: bool) -> None:
        """What a training calls and verification has not, so that its clock sees no compiling."""
        if seeded.carrying_nodes(self._network):
            self.wait(self._infer_carrying(*self._fed()))
        if averages:
            self.average_weights(1)

    def start_afresh(self, seed: int, spreads: Json) -> None:
        """Leaves nothing of verification, but keeps the very functions that were verified."""
        self._seed = seed
        for node in seeded.walk(self._network["layers"]):
            for weight in node.get("weights", ()):
                weight.update(spreads.get(weight["name"], {}))
        self.restore()
        self._reset_optimiser_and_dropout()

    def clear_carried_state(self) -> None:
        self._clear_carried_state(self._batch_size)

    def step_on(self, batch: Loaded) -> Outputs:
        """The job's step, as `step` takes it."""
        return (self._train if self._trains else self._infer)(*self._as_arguments(batch))

    def test_on(self, batch: Loaded) -> Outputs:
        """Dropout must be off, since only the training form of an LSTM carries its state."""
        carries = seeded.carrying_nodes(self._network)
        return (self._infer_carrying if carries else self._infer)(*self._as_arguments(batch))

    def _as_arguments(self, batch: Loaded) -> Tuple[Any, Any]:
        inputs, labels = self._moved(batch[0], batch[1])
        return ([inputs], ()) if isinstance(self, ModelAdapter) else (inputs, labels)

    @abstractmethod
    def loader_of(self, batches: Batches) -> Callable[[], Iterator[Loaded]]:
        """Each call of it starts one pass."""

    @abstractmethod
    def stream_of(self, images: "Images") -> Iterator[Loaded]:
        """It has no end, and passes over unreadable files."""

    def decode(self, images: "Images", place: int) -> None:
        """As the loader does, but raises if the file is unreadable."""
        imported("PIL", "pillow")
        images.decoded(place)

    def why_unreadable(self, error: Exception) -> str:
        said = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
        # Pillow names the object that it was reading.
        return said.partition(" <_io.")[0][:200] or type(error).__name__

    @abstractmethod
    def _moved(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        """On the device, and laid out as the verified step had them."""

    @abstractmethod
    def _reset_optimiser_and_dropout(self) -> None: ...

    @abstractmethod
    def _infer_carrying(self, inputs: Any, labels: Any) -> Outputs: ...

    @abstractmethod
    def average_weights(self, share: float) -> None:
        """Moves their average by this share of the way to the weights. The first share is 1."""

    @abstractmethod
    def swap_with_average(self) -> None: ...


class Feed:
    """Takes steps on a loader's batches, and keeps the time that it waited for them."""

    def __init__(self, adapter: FedAdapter) -> None:
        self._adapter = adapter
        self._batches: Iterator[Loaded] = iter(())
        self.last: Loaded = ()
        self.waited_s = 0.0

    def start(self, loader: Callable[[], Iterator[Loaded]]) -> None:
        started = time.perf_counter()
        self._batches = loader()
        self.waited_s += time.perf_counter() - started

    def step(self) -> Outputs:
        started = time.perf_counter()
        self.last = next(self._batches)
        self.waited_s += time.perf_counter() - started
        return self._adapter.step_on(self.last)

    def stop(self) -> None:
        """A loader's workers end with the last reference to it."""
        self._batches = iter(())

    def summary(self, steps: int, seconds: float, synthetic: Samples, reading_s: float) -> Feeding:
        return Feeding(
            workers=self._adapter.workers,
            steps=steps,
            seconds=seconds,
            waited_s=self.waited_s,
            runs_ahead=self._adapter.runs_ahead,
            shares_cores=self._adapter.shares_cores,
            synthetic=synthetic,
            reading_s=reading_s,
        )
