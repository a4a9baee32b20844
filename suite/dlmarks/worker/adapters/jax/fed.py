"""JAX fed by Grain, the loader that its makers offer. Its workers are threads."""

from functools import partial
from typing import Any, Callable, Iterator, Tuple, cast

import jax
import numpy as np

from ...adapter import Outputs
from ...data.batches import Batches
from ...data.fed import FedAdapter, Loaded, imported
from ...data.images import Images
from ...messages import Json, NetworkJob
from ...models.adapter import ModelAdapter
from . import optimiser
from .adapter import JaxAdapter
from .layers import RANDOM_KEY
from .model import JaxModelAdapter


class FedJaxAdapter(FedAdapter, JaxAdapter):
    _averages: Json

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._grain = imported("grain", "grain")
        # On a CPU too.
        self.runs_ahead = True
        self._carrying = jax.jit(partial(self._loss_and_logits, training=True))

    def loader_of(self, batches: Batches) -> Callable[[], Iterator[Loaded]]:
        return partial(self._read, self._grain.MapDataset.source(batches))

    def stream_of(self, images: Images) -> Iterator[Loaded]:
        return self._read(self._grain.MapDataset.source(images).batch(self._batch_size))

    def _read(self, dataset: Any) -> Iterator[Loaded]:
        options = self._grain.ReadOptions(self.workers, prefetch_buffer_size=2 * self.workers)
        return cast(Iterator[Loaded], iter(dataset.to_iter_dataset(options)))

    def _moved(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        if self.takes_channels_first:
            inputs = inputs.transpose(0, 3, 1, 2)
        if isinstance(self, ModelAdapter):  # whose inputs have an axis of ranks
            inputs = inputs[None]
        elif inputs.dtype == np.int64:
            inputs = inputs.astype(np.int32)
        inputs, labels = jax.device_put((inputs, labels.astype(np.int32)), self._device)
        return inputs, labels

    def _reset_optimiser_and_dropout(self) -> None:
        fresh = optimiser.initial_state(self._training, self._weights)
        self._optimiser_state = jax.device_put(fresh, self._device)
        if self._has_dropout:
            self._put(self._state, [(RANDOM_KEY, jax.random.key(self._seed))])

    def _infer_carrying(self, inputs: Any, labels: Any) -> Outputs:
        loss, logits, self._state = self._carrying(self._weights, self._state, inputs, labels)
        return Outputs(loss, logits)

    def average_weights(self, share: float) -> None:
        averages = self._weights if share == 1 else self._averages
        self._averages = _moved_towards(averages, self._weights, np.float32(share))

    def swap_with_average(self) -> None:
        self._weights, self._averages = self._averages, self._weights


@jax.jit  # type: ignore[untyped-decorator]
def _moved_towards(averages: Json, weights: Json, share: Any) -> Json:
    return {name: old + share * (weights[name] - old) for name, old in averages.items()}


class FedJaxModelAdapter(FedJaxAdapter, JaxModelAdapter):
    pass


ADAPTER, MODEL_ADAPTER = FedJaxAdapter, FedJaxModelAdapter
