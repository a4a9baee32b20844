"""JAX on several ranks: the step under shard_map, over a mesh of the devices."""

from functools import partial
from typing import Any, Callable, Iterable, Iterator, Tuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...adapter import CaseError, Named, Outputs
from ...channels_last import move_channels_last
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from ..functional import cleared_state, node_named, statistic_names
from . import optimiser
from .adapter import JaxAdapter, in_host_memory, open_device
from .layers import RANDOM_KEY, JaxPass

AXIS = "ranks"
SPLIT, COPIED = PartitionSpec(AXIS), PartitionSpec()


class ParallelJaxAdapter(JaxAdapter):
    """Every device has the same weights. The state has a row for each, which is that one's own."""

    def __init__(self, job: NetworkJob) -> None:
        self._ranks: int = job["ranks"]
        self._mesh = Mesh(np.array(_open_devices(job)), (AXIS,))
        self._split, self._copied = (NamedSharding(self._mesh, s) for s in (SPLIT, COPIED))
        super().__init__(job)
        self._make_functions()

    def _placed(self, optimiser_state: Json) -> Any:
        return jax.device_put(optimiser_state, self._copied)

    def _make_functions(self) -> None:
        self._step = self._compiled_step(all_reduce)
        self._local_step = self._compiled_step(lambda gradients: gradients)
        inputs = (COPIED, SPLIT, SPLIT, SPLIT)
        self._forward = jax.jit(self._on_each(self._inference_here, inputs, SPLIT))

    def _on_each(self, work: Any, inputs: Any, outputs: Any) -> Any:
        # Unchecked, since JAX would otherwise sum the gradients of copied weights by itself.
        return jax.shard_map(
            work, mesh=self._mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )

    def _compiled_step(self, combine: Callable[[Json], Json]) -> Any:
        inputs = (SPLIT, SPLIT, SPLIT)
        outputs = (Outputs(SPLIT, SPLIT, COPIED), SPLIT)
        if not self._updates:
            work = partial(self._gradients_here, combine)
            return jax.jit(self._on_each(work, (COPIED, *inputs), outputs))
        work = partial(self._update_here, combine)
        step = self._on_each(work, (COPIED,) * 3 + inputs, (*outputs, COPIED, COPIED))
        return jax.jit(step, donate_argnums=(0, 1))

    def _inference_here(self, weights: Json, state: Json, *batch: Any) -> Outputs:
        outputs = self._inference(weights, _first_row(state), *batch)
        return Outputs(outputs.loss[None], outputs.logits)

    def _gradients_here(
        self, combine: Callable[[Json], Json], weights: Json, state: Json, *batch: Any
    ) -> Tuple[Outputs, Json]:
        (loss, logits, gradients), after = self._gradients(weights, _first_row(state), *batch)
        rows = {name: value[None] for name, value in after.items()}
        return Outputs(loss[None], logits, combine(gradients)), rows

    def _update_here(
        self, combine: Callable[[Json], Json], weights: Json, slots: Json, rate: Any, *rest: Any
    ) -> Tuple[Any, ...]:
        outputs, state = self._gradients_here(combine, weights, *rest)
        updated = optimiser.update(self._training, weights, outputs.gradients, slots, rate)
        return (outputs, state, *updated)

    def _put(self, tensors: Json, values: Iterable[Tuple[str, Array]]) -> None:
        for name, value in values:
            if tensors is self._weights:
                tensors[name] = jax.device_put(value, self._copied)
            elif name == RANDOM_KEY:
                tensors[name] = jax.device_put(jax.random.split(value, self._ranks), self._split)
            else:
                tensors[name] = jax.device_put(np.stack([value] * self._ranks), self._split)

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        arrays = (move_channels_last(batch.inputs), batch.labels)
        return tuple(in_host_memory(array, self._device) for array in arrays)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return tuple(jax.device_put(batch, self._split, may_alias=False))

    def _clear_carried_state(self, batch_size: int) -> None:
        self._put(self._state, cleared_state(self._network, batch_size // self._ranks).items())

    def local_step(self) -> Outputs:
        return self._train_with(self._local_step, *self._fed())

    def control(self, rate: float, dropout: bool) -> None:
        super().control(rate, dropout)
        self._rate = jax.device_put(self._rate, self._copied)

    def to_host(self, tensor: Any) -> Array:
        """The ranks' losses come as their mean, and a copied tensor as the first rank has it."""
        if tensor.is_fully_replicated:
            return self._copy_on(0, tensor)
        whole = np.concatenate([self._copy_on(rank, tensor) for rank in range(self._ranks)])
        return whole if whole.ndim > 1 else whole.mean()

    def _copy_on(self, rank: int, tensor: Any) -> Array:
        device = self._mesh.devices[rank]
        shard = next(shard for shard in tensor.addressable_shards if shard.device == device)
        return super().to_host(shard.data)

    def gradients_of_ranks(self, outputs: Outputs) -> Iterator[Named]:
        for rank in range(self._ranks):
            own = ((name, self._copy_on(rank, value)) for name, value in outputs.gradients.items())
            yield self._order.restored(own)

    def statistics(self) -> Named:
        names = statistic_names(self._network)
        return ((name, self._copy_on(0, self._state[name])[0]) for name in names)

    def drop(self, name: str, values: Array) -> Array:
        run = JaxPass({}, _first_row(self._state), training=True, on_gpu=self._on_gpu)
        return np.asarray(run.layer(node_named(self._network, name), values))


def all_reduce(gradients: Json) -> Any:
    return jax.lax.pmean(gradients, AXIS)


def _first_row(state: Json) -> Json:
    return {name: value[0] for name, value in state.items()}


def _open_devices(job: NetworkJob) -> Any:
    if not hasattr(jax, "shard_map"):
        raise CaseError(f"several ranks need jax.shard_map, which JAX {jax.__version__} lacks")
    if job["device"] == "cpu":
        jax.config.update("jax_num_cpu_devices", job["ranks"])
    open_device(job)
    if len(jax.devices()) < job["ranks"]:
        raise CaseError(f"JAX sees {len(jax.devices())} of the {job['ranks']} GPUs")
    return jax.devices()[: job["ranks"]]


ADAPTER = ParallelJaxAdapter
