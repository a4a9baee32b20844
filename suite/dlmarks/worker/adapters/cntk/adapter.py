"""CNTK: `forward` and `backward` of one function, then a learner, as its Trainer does it."""

from typing import Any, Iterable, Optional, Tuple

import cntk as C
import numpy as np

from ... import seeded
from ...adapter import Adapter, CaseError, Named, Outputs
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from ..functional import cleared_state, node_named
from .layers import CntkPass, cross_entropies, transposed_weights
from .optimiser import Optimiser


class CntkAdapter(Adapter):
    layout = "NCHW"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._device = _open_device(job)
        self._batch_size: int = job["batch"]
        self._transposed = transposed_weights(self._network)
        self._weights = {
            name: C.parameter(init=value, device=self._device)
            for name, value in self._seeded_weights()
        }
        self._statistics = {
            name: C.constant(value, device=self._device)
            for name, value in seeded.named_statistics(self._seed, self._network)
        }
        self._inputs = C.input_variable(tuple(self._network["input"]))
        self._labels = C.input_variable(tuple(self._network.get("labels", ())))
        self._first_states = {
            name: C.input_variable(value.shape[1:])
            for name, value in cleared_state(self._network, 1).items()
        }
        self._carried: Json = {}
        self._dropouts: Json = {}
        self._inference = self._function(training=False)
        self._step = self._function(training=True) if self._trains else self._inference
        # Each look at a function's `outputs` wraps them anew.
        self._inference_outputs, self._step_outputs = self._inference.outputs, self._step.outputs
        self._one = C.Value(self._view(np.ones((), np.float32)))
        self._optimiser: Optional[Optimiser] = None
        if self._updates:
            self._optimiser = Optimiser(self._training, list(self._weights.values()), self._device)
            self.extra_work += self._optimiser.extra_work

    def _seeded_weights(self) -> Named:
        return self._flipped(seeded.named_weights(self._seed, self._network))

    def _flipped(self, tensors: Iterable[Tuple[str, Array]]) -> Named:
        for name, value in tensors:
            yield name, np.ascontiguousarray(value.T) if name in self._transposed else value

    def _view(self, array: Array) -> Any:
        return C.NDArrayView.from_dense(array, self._device)

    def _function(self, training: bool) -> Any:
        """Its outputs are the loss, the logits and, in training, the states to carry."""
        state = dict(self._statistics, **self._first_states)
        run = CntkPass(self._weights, state, self._batch_size, training, self._on_gpu)
        logits = run.sequence(self._network["layers"], self._inputs)
        self.extra_work = sorted(run.extra_work.union(self.extra_work))
        losses = cross_entropies(logits, self._labels)
        terms = self._batch_size * (1 if self._sums_tokens else np.prod(self._labels.shape))
        loss = C.reduce_sum(losses, C.Axis.all_axes()) / float(terms)
        if not training:
            return C.combine([loss, logits])
        for name, factor in self._training["l2"].items():
            squares = C.reduce_sum(C.square(self._weights[name]), C.Axis.all_axes())
            loss += factor / 2 * squares
        self._dropouts = run.dropouts
        return C.combine([loss, logits, *(run.state[name] for name in self._first_states)])

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        # CNTK has no integer tensors.
        return tuple(array.astype(np.float32, copy=False) for array in batch)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return tuple(C.Value(self._view(array)) for array in batch)

    def _clear_carried_state(self, batch_size: int) -> None:
        self._carried = {
            self._first_states[name]: C.Value(self._view(value))
            for name, value in cleared_state(self._network, batch_size).items()
        }

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        loss, logits, *last_states = self._step_outputs
        fed = {self._inputs: inputs, self._labels: labels, **self._carried}
        kept, found = self._step.forward(
            fed, self._step_outputs, {loss}, self._device, as_numpy=False
        )
        # The next step erases this one's outputs.
        self._carried = {
            first: found[last].deep_clone()
            for first, last in zip(self._first_states.values(), last_states)
        }
        gradients = self._step.backward(
            kept, {loss: self._one}, set(self._weights.values()), as_numpy=False
        )
        if self._optimiser:
            self._optimiser.update(gradients)
        return Outputs(found[loss], found[logits], gradients)

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        fed = {self._inputs: inputs, self._labels: labels}
        outputs = self._inference_outputs
        _, found = self._inference.forward(fed, outputs, device=self._device, as_numpy=False)
        return Outputs(*(found[output] for output in outputs))

    def control(self, rate: float, dropout: bool) -> None:
        if self._optimiser:
            self._optimiser.set_rate(rate)
        for name, function in self._dropouts.items():
            share = node_named(self._network, name)["rate"] if dropout else 0.0
            function.set_attribute("dropoutRate", share)

    def restore(self) -> None:
        for name, value in seeded.named_statistics(self._seed, self._network):
            self._statistics[name].value = value
        for name, value in self._seeded_weights() if self._updates else ():
            self._weights[name].value = value

    def wait(self, outputs: Outputs) -> None:
        # CNTK has no call that waits, but a copy to the host follows all work on its one stream.
        if self._on_gpu:
            self.to_host(self._one)

    def to_host(self, tensor: Any) -> Array:
        return tensor.data.asarray()

    def own_weights(self) -> Named:
        return ((name, weight.value) for name, weight in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        return ((name, self.to_host(outputs.gradients[w])) for name, w in self._weights.items())

    def gradients(self, outputs: Outputs) -> Named:
        return self._flipped(self.own_gradients(outputs))

    def clipping_norm(self) -> Optional[float]:
        return self._optimiser.norm() if self._optimiser else None

    def statistics(self) -> Named:
        return ((name, constant.value) for name, constant in self._statistics.items())

    def drop(self, name: str, values: Array) -> Array:
        inputs = C.input_variable(values.shape[1:], needs_gradient=True)
        layer = C.dropout(inputs, self._dropouts[name].root_function.attributes["dropoutRate"])
        # Keeping an output for a backward pass is what makes a call one of training.
        _, found = layer.forward({inputs: values}, layer.outputs, set(layer.outputs), self._device)
        return found[layer.output]

    def device_of(self, outputs: Outputs) -> str:
        return "gpu" if outputs.logits.device.type() == C.device.DeviceKind.GPU else "cpu"

    def device_memory(self) -> Optional[int]:
        """CNTK's allocator keeps no count."""
        return None

    def parameter_count(self) -> int:
        return sum(int(np.prod(weight.shape)) for weight in self._step.parameters)

    def libraries(self) -> Json:
        versions = {"framework": C.__version__}
        # As in all the makers' wheels.
        return versions if self._on_gpu else dict(versions, blas="mkl")


def _open_device(job: NetworkJob) -> Any:
    # Left to OMP_NUM_THREADS alone, a large convolution ends in a division by zero.
    C.cntk_py.set_max_num_cputhreads(job["threads"])
    gpus = [d for d in C.device.all_devices() if d.type() == C.device.DeviceKind.GPU]
    if job["device"] == "gpu" and not gpus:
        raise CaseError("CNTK sees no GPU")
    device = gpus[0] if job["device"] == "gpu" else C.cpu()
    if not C.device.try_set_default_device(device):
        raise CaseError(f"CNTK cannot use {device}")
    return device


ADAPTER = CntkAdapter
