"""Caffe on a CPU: a training net, perhaps in a solver, and a test net that shares its weights."""

from typing import Any, Dict, Optional, Tuple

import caffe
import numpy as np

from ... import seeded
from ...adapter import Adapter, Named, Outputs, Unsupported
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from ..openblas import blas_in_use
from .layers import Description, with_gates_swapped
from .nets import DropoutSwitch, Runner, create_net
from .solver import Solver


class CaffeAdapter(Adapter):
    layout = "NCHW"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        if self._on_gpu:
            raise Unsupported("the Caffe adapter lacks a GPU path")
        caffe.set_mode_cpu()
        caffe.set_random_seed(self._seed)
        description = Description(self._network, job["batch"], self._trains)
        self.extra_work += description.extra_work
        self._solver = Solver(description, self._training) if self._updates else None
        self._stepping = self._solver.runner if self._solver else _runner(description)
        self._inferring = self._stepping
        self._dropouts: Dict[str, DropoutSwitch] = {}
        if self._trains:
            self._inferring = _runner(Description(self._network, job["batch"], training=False))
            self._inferring.net.share_with(self._stepping.net)
            for node in seeded.nodes_of(self._network, "dropout"):
                self._dropouts[node["name"]] = DropoutSwitch(self._stepping.net, node)
        self._weights = self._stepping.weights()
        lstms = seeded.nodes_of(self._network, "lstm")
        self._gated = {weight["name"] for node in lstms for weight in node["weights"]}
        self._fill_weights()
        self._fill_statistics()

    def load(self, batch: Batch) -> None:
        super().load(batch)
        for runner in (self._stepping, self._inferring):
            runner.feed(*self._batch)

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        inputs = batch.inputs.T if "vocabulary" in self._network else batch.inputs
        return tuple(np.ascontiguousarray(part, np.float32) for part in (inputs, batch.labels.T))

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        # A net copies any array that is new to it into its own blob, and that is the one copy.
        return tuple(part.view() for part in batch)

    def _clear_carried_state(self, batch_size: int) -> None:
        self._stepping.carry_state(False)

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        self._stepping.feed(inputs, labels)
        if self._solver:
            self._solver.step()
        else:
            self._stepping.forward_and_backward()
        self._stepping.carry_state(True)
        return self._stepping.outputs()

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        self._inferring.feed(inputs, labels)
        self._inferring.forward()
        return self._inferring.outputs()

    def prepare_for_timing(self) -> None:
        self.control(self._solver.own_rate if self._solver else 0.0, dropout=True)

    def control(self, rate: float, dropout: bool) -> None:
        if self._solver:
            self._solver.rate = rate
        for switch in self._dropouts.values():
            switch.set(dropout)

    def restore(self) -> None:
        self._fill_statistics()
        if self._updates:
            self._fill_weights()

    def _fill_weights(self) -> None:
        for name, values in self._relaid(seeded.named_weights(self._seed, self._network)):
            self._weights[name].data[...] = values

    def _relaid(self, tensors: Named) -> Named:
        for name, values in tensors:
            yield name, with_gates_swapped(values) if name in self._gated else values

    def _fill_statistics(self) -> None:
        drawn = dict(seeded.named_statistics(self._seed, self._network))
        for node in seeded.nodes_of(self._network, "batch-norm"):
            *sums, count = self._stepping.layer_blobs(node["name"])
            # Caffe stores decaying sums and their count. This count is the one that stays as it is.
            count.data[0] = 1 / node["momentum"]
            for statistic, blob in zip(node["statistics"], sums):
                blob.data[...] = drawn[statistic["name"]] * count.data[0]

    def statistics(self) -> Named:
        for node in seeded.nodes_of(self._network, "batch-norm"):
            *sums, count = self._stepping.layer_blobs(node["name"])
            for statistic, blob in zip(node["statistics"], sums):
                yield statistic["name"], blob.data / count.data[0]

    def wait(self, outputs: Outputs) -> None:
        """On a CPU, Caffe returns when it has finished."""

    def to_host(self, tensor: Any) -> Array:
        # The next step overwrites the blob.
        return (tensor.swapaxes(0, 1) if tensor.ndim == 3 else tensor).copy()

    def own_weights(self) -> Named:
        return ((name, blob.data) for name, blob in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        if self._solver:
            return iter(self._solver.gradients.items())
        return ((name, blob.diff) for name, blob in self._weights.items())

    def gradients(self, outputs: Outputs) -> Named:
        return self._relaid(self.own_gradients(outputs))

    def drop(self, name: str, values: Array) -> Array:
        return self._dropouts[name].apply(values)

    def device_of(self, outputs: Outputs) -> str:
        return "cpu"

    def device_memory(self) -> Optional[int]:
        return None

    def parameter_count(self) -> int:
        return sum(blob.count for blob in self._weights.values())

    def libraries(self) -> Json:
        return {"framework": caffe.__version__, "blas": blas_in_use()}


def _runner(description: Description) -> Runner:
    return Runner(description, create_net(description.net))


ADAPTER = CaffeAdapter
