"""TensorFlow on several ranks: MirroredStrategy, with a replica on each device."""

from functools import partial
from typing import Any, Iterable, Iterator, List, Tuple

import numpy as np
import tensorflow as tf

from ...adapter import CaseError, Named, Outputs, Unsupported
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from .adapter import TensorFlowAdapter, as_array, copy_to, open_device


class ParallelTensorFlowAdapter(TensorFlowAdapter):
    """A replica writes to its own copy of a variable, so each keeps its own state."""

    def __init__(self, job: NetworkJob) -> None:
        if job["mode"] == "compiled":
            raise Unsupported("the adapter has no XLA step for several ranks")
        self._devices = _open_devices(job)
        self._strategy = tf.distribute.MirroredStrategy(self._devices)
        with self._strategy.scope():
            super().__init__(job)

    def _make_functions(self) -> None:
        self._step = self._on_each(partial(self._training_here, combine=all_reduce))
        self._local_step = self._on_each(self._training_here)
        self._forward = self._on_each(self._inference_here)

    def _devices_in_use(self) -> List[str]:
        return self._devices

    def _on_each(self, work: Any) -> Any:
        replica = tf.autograph.experimental.do_not_convert(lambda *batch: work(*batch))
        return tf.function(lambda *batch: self._strategy.run(replica, batch), autograph=False)

    def _put(self, values: Iterable[Tuple[str, Array]]) -> None:
        with self._strategy.scope():
            super()._put(values)

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        stage = super()._stage
        shares = zip(*(np.split(array, len(self._devices)) for array in batch))
        return tuple(zip(*(stage(Batch(*share)) for share in shares)))

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        def copy(shares: List[Any], context: Any) -> Any:
            rank = context.replica_id_in_sync_group
            return tf.nest.map_structure(partial(copy_to, self._devices[rank]), shares[rank])

        spread = self._strategy.experimental_distribute_values_from_function
        return tuple(spread(partial(copy, shares)) for shares in batch)

    def _clear_carried_state(self, batch_size: int) -> None:
        super()._clear_carried_state(batch_size // len(self._devices))

    def local_step(self) -> Outputs:
        return Outputs(*self._local_step(*self._fed()))

    def _parts(self, value: Any) -> Any:
        return self._strategy.experimental_local_results(value)

    def to_host(self, tensor: Any) -> Array:
        parts = list(map(as_array, self._parts(tensor)))
        return np.concatenate(parts) if parts[0].ndim else np.mean(parts)

    def own_gradients(self, outputs: Outputs) -> Named:
        return self._gradients_on(0, outputs)

    def gradients_of_ranks(self, outputs: Outputs) -> Iterator[Named]:
        for rank in range(len(self._devices)):
            yield self._order.restored(self._gradients_on(rank, outputs))

    def _gradients_on(self, rank: int, outputs: Outputs) -> Named:
        for name, gradient in outputs.gradients.items():
            yield name, self._parts(gradient)[rank].numpy()

    def device_of(self, outputs: Outputs) -> str:
        places = {part.backing_device for part in self._parts(outputs.logits)}
        if len(places) < len(self._devices):
            raise CaseError(f"the replicas ran on only {', '.join(sorted(places))}")
        return "gpu" if all("GPU:" in place for place in places) else "cpu"

    def trace_count(self) -> int:
        return super().trace_count() + int(self._local_step.experimental_get_tracing_count())


def all_reduce(gradients: Json) -> Any:
    return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.MEAN, gradients)


def _open_devices(job: NetworkJob) -> List[str]:
    open_device(job)
    kind, ranks = job["device"].upper(), job["ranks"]
    if kind == "CPU":
        logical = [tf.config.LogicalDeviceConfiguration() for _ in range(ranks)]
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices(kind)[0], logical
        )
    found = len(tf.config.list_logical_devices(kind))
    if found < ranks:
        raise CaseError(f"TensorFlow sees {found} of the {ranks} {kind}s")
    return [f"/{kind}:{rank}" for rank in range(ranks)]


ADAPTER = ParallelTensorFlowAdapter
