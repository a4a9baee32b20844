"""JAX running a Keras model, as a pure function of its variables."""

from typing import TYPE_CHECKING, Any, Tuple

import jax
import numpy as np

from ...adapter import Named, Outputs
from ...messages import Json, NetworkJob
from ...models.adapter import ModelAdapter, Results
from ...seeded import Batch
from .adapter import JaxAdapter, in_host_memory
from .adapter import open_device as open_device
from .parallel import ParallelJaxAdapter

if TYPE_CHECKING:
    from ...models.keras_program import KerasProgram


class JaxModelAdapter(ModelAdapter, JaxAdapter):
    """Inputs and outputs get a first axis of ranks, since not all have one of samples."""

    program: "KerasProgram"

    def _open_device(self, job: NetworkJob) -> Any:
        device = super()._open_device(job)
        self._load_program()
        return device

    def _seeded_weights(self) -> Named:
        return iter(self._read_all(self.program.weights).items())

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        return [in_host_memory(np.stack(own), self._device) for own in zip(*batch.inputs)], ()

    def _loss_and_logits(
        self, weights: Json, state: Json, inputs: Any, labels: Any, training: bool
    ) -> Tuple[Any, Any, Json]:
        program = self.program
        outputs, changed = program.call({**weights, **state}, [x[0] for x in inputs], training)
        floats = program.floats(outputs)
        loss = program.loss(outputs) if training else floats[0]
        return loss, [values[None] for values in floats], {**state, **changed}

    def _forget_graphs(self) -> None:
        jax.clear_caches()

    def results_of_ranks(self, outputs: Outputs) -> Results:
        yield 0, self.to_host(outputs.loss), [self.to_host(values)[0] for values in outputs.logits]


class ParallelJaxModelAdapter(JaxModelAdapter, ParallelJaxAdapter):
    def results_of_ranks(self, outputs: Outputs) -> Results:
        for rank in range(self._ranks):
            loss, *logits = (self._copy_on(rank, x)[0] for x in (outputs.loss, *outputs.logits))
            yield rank, loss, logits


ADAPTER, PARALLEL_ADAPTER = JaxModelAdapter, ParallelJaxModelAdapter
