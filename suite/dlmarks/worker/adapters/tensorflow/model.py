"""TensorFlow running a Keras model, with the adapter's variables in place of the model's."""

from typing import TYPE_CHECKING, Any, List, Tuple

import numpy as np
import tensorflow as tf

from ...adapter import Named, Outputs
from ...messages import Json, NetworkJob
from ...models.adapter import ModelAdapter, Results
from ...seeded import Array, Batch
from .adapter import HOST, TensorFlowAdapter, as_array
from .adapter import open_device as open_device
from .parallel import ParallelTensorFlowAdapter

if TYPE_CHECKING:
    from ...models.keras_program import KerasProgram


class TensorFlowModelAdapter(ModelAdapter, TensorFlowAdapter):
    program: "KerasProgram"

    def _open_device(self, job: NetworkJob) -> str:
        device = super()._open_device(job)
        self._load_program()
        return device

    def _seeded_weights(self) -> Named:
        return iter(self._read_all(self.program.weights).items())

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        return _on_host(batch.inputs[0]), ()

    def _loss_and_logits(self, inputs: Any, labels: Any, training: bool) -> Tuple[Any, Any, Json]:
        program = self.program
        outputs, changed = program.call({**self._weights, **self._state}, inputs, training)
        floats = program.floats(outputs)
        return program.loss(outputs) if training else floats[0], floats, changed

    def _forget_graphs(self) -> None:
        self._make_functions()

    def results_of_ranks(self, outputs: Outputs) -> Results:
        yield 0, as_array(outputs.loss), list(map(as_array, outputs.logits))


class ParallelTensorFlowModelAdapter(TensorFlowModelAdapter, ParallelTensorFlowAdapter):
    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        return list(map(_on_host, batch.inputs)), [()] * len(batch.inputs)

    def results_of_ranks(self, outputs: Outputs) -> Results:
        for rank in range(len(self._devices)):
            tensors = (self._parts(tensor)[rank] for tensor in (outputs.loss, *outputs.logits))
            loss, *logits = map(as_array, tensors)
            yield rank, loss, logits


def _on_host(inputs: List[Array]) -> List[Any]:
    with tf.device(HOST):
        return [tf.constant(x, tf.int64 if x.dtype == np.int32 else None) for x in inputs]


ADAPTER, PARALLEL_ADAPTER = TensorFlowModelAdapter, ParallelTensorFlowModelAdapter
