"""JAX with the matrices, their gradients and the optimiser's state spread over the devices."""

from functools import partial
from typing import Any, Iterable, Iterator, List, Sequence, Tuple

import jax
from jax.sharding import NamedSharding

from ...adapter import Named, Outputs
from ...messages import Json
from ...seeded import Array
from . import optimiser
from .layers import JaxPass
from .parallel import AXIS, COPIED, SPLIT, ParallelJaxAdapter


class GatheringPass(JaxPass):
    """Gathers a weight where it is used. The gradient of that is a reduce-scatter."""

    specs: Json

    def sequence(self, layers: Sequence[Json], values: Any) -> Any:
        for node in layers:
            values = jax.checkpoint(partial(self.layer, node), policy=_all_but_gathered)(values)
        return values

    def weights_of(self, node: Json) -> List[Any]:
        names = (weight["name"] for weight in node["weights"])
        return list(map(self._whole, names, super().weights_of(node)))

    def tied_to(self, node: Json) -> Any:
        return self._whole(node["tied"], super().tied_to(node))

    def _whole(self, name: str, part: Any) -> Any:
        return jax.lax.all_gather(part, AXIS, tiled=True) if self.specs[name] == SPLIT else part


def _all_but_gathered(primitive: Any, *operands: Any, **settings: Any) -> bool:
    """What is kept for the backward pass, which gathers the weights again."""
    return bool(primitive.name != "all_gather")


class ShardedJaxAdapter(ParallelJaxAdapter):
    def _spec_of(self, weight: Any) -> Any:
        return SPLIT if weight.ndim == 2 and weight.shape[0] % self._ranks == 0 else COPIED

    def _placed(self, optimiser_state: Any) -> Any:
        def place(value: Array) -> Any:
            return jax.device_put(value, NamedSharding(self._mesh, self._spec_of(value)))

        return jax.tree_util.tree_map(place, optimiser_state)

    def _put(self, tensors: Json, values: Iterable[Tuple[str, Array]]) -> None:
        tensors.update((name, self._placed(value)) for name, value in values)

    def _pass(self, weights: Json, state: Json, training: bool) -> JaxPass:
        run = GatheringPass(weights, state, training, self._on_gpu, self.half, self._attention)
        run.specs = {**dict.fromkeys(weights, COPIED), **self._specs}
        return run

    def _make_functions(self) -> None:
        self._specs = {name: self._spec_of(weight) for name, weight in self._weights.items()}
        inputs = (self._specs, SPLIT, SPLIT, SPLIT)
        self._forward = jax.jit(self._on_each(self._inference_here, inputs, SPLIT))
        outputs = (Outputs(SPLIT, SPLIT, self._specs), SPLIT)
        gradients = self._on_each(partial(self._gradients_here, self._averaged), inputs, outputs)

        def with_update(weights: Json, slots: Json, rate: Any, *rest: Any) -> Tuple[Any, ...]:
            # Outside shard_map, so that clipping takes the norm of all the shards.
            outputs, state = gradients(weights, *rest)
            updated = optimiser.update(self._training, weights, outputs.gradients, slots, rate)
            return (outputs, state, *updated)

        if self._updates:
            held = jax.tree_util.tree_map(lambda part: part.sharding, self._held_by_update())
            placed = (None, None, *held)
            self._step = jax.jit(with_update, donate_argnums=(0, 1), out_shardings=placed)
        else:
            self._step = jax.jit(gradients)

    def _held_by_update(self) -> Tuple[Json, Json]:
        return self._weights, self._optimiser_state

    def _averaged(self, gradients: Json) -> Json:
        return {
            name: own / self._ranks if self._specs[name] == SPLIT else jax.lax.pmean(own, AXIS)
            for name, own in gradients.items()
        }

    def gradients_of_ranks(self, outputs: Outputs) -> Iterator[Named]:
        yield self.gradients(outputs)


ADAPTER = ShardedJaxAdapter
