"""Theano: one compiled function for training and one for inference, which share the weights."""

from typing import Any, List, Optional, Tuple

import numpy as np
import theano
from theano import tensor
from theano.sandbox.rng_mrg import MRG_RandomStreams

from ... import seeded
from ...adapter import Adapter, Named, Outputs
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from ..functional import cleared_state, node_named, statistic_names
from ..openblas import blas_in_use
from .devices import Cpu, Gpu
from .layers import Dropout, TheanoPass
from .optimiser import Updates, optimiser_updates
from .pooling import pools_of_copies


class TheanoAdapter(Adapter):
    layout = "NCHW"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._device = Gpu() if self._on_gpu else Cpu()
        network = self._network
        self._weights = _shared(seeded.named_weights(self._seed, network))
        self._state = _shared(seeded.named_statistics(self._seed, network))
        self._state.update(_shared(iter(cleared_state(network, job["batch"]).items())))
        self._rate = tensor._shared(np.zeros((), np.float32))
        # Its generator refuses a seed of zero.
        random = MRG_RandomStreams(self._seed + 1)
        self._dropout = Dropout(random, tensor._shared(np.ones((), np.float32)))
        sample = self._stage(seeded.random_batch(self._seed, "shape", network, 1))
        self._arguments = [self._device.variable(part) for part in sample]
        self._inference = self._compile_inference(job)
        self._training_step = self._compile_training(job) if self._trains else None
        self.extra_work = sorted(set(self.extra_work))

    def _compile_inference(self, job: NetworkJob) -> Any:
        run = TheanoPass(job, self._weights, self._state, None, set())
        return self._compile(list(self._loss_and_logits(run)), [])

    def _compile_training(self, job: NetworkJob) -> Any:
        pools_with_ties = set() if self._on_gpu else pools_of_copies(self._network["layers"])
        run = TheanoPass(job, self._weights, self._state, self._dropout, pools_with_ties)
        loss, logits = self._loss_and_logits(run)
        for name, factor in self._training["l2"].items():
            loss += factor / 2 * tensor.sqr(self._weights[name]).sum()
        weights = list(self._weights.values())
        gradients = theano.grad(loss, weights)
        updates = [(variable, run.state[name]) for name, variable in self._state.items()]
        if self._updates:
            updates += optimiser_updates(self._training, weights, gradients, self._rate)
        return self._compile([loss, logits, *gradients], updates)

    def _loss_and_logits(self, run: TheanoPass) -> Tuple[Any, Any]:
        inputs, labels = map(tensor.as_tensor_variable, self._arguments)
        logits = run.sequence(self._network["layers"], inputs)
        self.extra_work += run.extra_work
        rows = logits if logits.ndim == 2 else logits.reshape((-1, self._network["classes"]))
        shares = tensor.nnet.softmax(rows)
        loss = tensor.nnet.categorical_crossentropy(shares, labels.flatten()).mean()
        return loss * self._network["labels"][0] if self._sums_tokens else loss, logits

    def _compile(self, outputs: List[Any], updates: Updates) -> Any:
        # Borrowed, or else Theano may copy a result before it hands it over.
        kept = [theano.Out(self._device.keep(output), borrow=True) for output in outputs]
        updates = [(old, tensor.patternbroadcast(new, old.broadcastable)) for old, new in updates]
        function = theano.function(self._arguments, kept, updates=updates)
        function.trust_input = True
        return function

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        return tuple(batch)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return tuple(map(self._device.copy, batch))

    def _clear_carried_state(self, batch_size: int) -> None:
        _fill(self._state, iter(cleared_state(self._network, batch_size).items()))

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        assert self._training_step
        loss, logits, *gradients = self._training_step(inputs, labels)
        return Outputs(loss, logits, gradients)

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        return Outputs(*self._inference(inputs, labels))

    def control(self, rate: float, dropout: bool) -> None:
        self._rate.set_value(np.float32(rate))
        self._dropout.switch.set_value(np.float32(dropout))

    def restore(self) -> None:
        _fill(self._state, seeded.named_statistics(self._seed, self._network))
        if self._updates:
            _fill(self._weights, seeded.named_weights(self._seed, self._network))

    def wait(self, outputs: Outputs) -> None:
        self._device.wait()

    def to_host(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def own_weights(self) -> Named:
        return ((name, weight.get_value(borrow=True)) for name, weight in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        return zip(self._weights, map(self.to_host, outputs.gradients))

    def statistics(self) -> Named:
        return ((name, self._state[name].get_value()) for name in statistic_names(self._network))

    def drop(self, name: str, values: Array) -> Array:
        rate, variable = node_named(self._network, name)["rate"], tensor.fmatrix()
        return self._dropout.apply(variable, values.shape, rate).eval({variable: values})

    def device_of(self, outputs: Outputs) -> str:
        return "cpu" if isinstance(outputs.logits, np.ndarray) else "gpu"

    def device_memory(self) -> Optional[int]:
        # libgpuarray keeps no record of its peak.
        return None

    def parameter_count(self) -> int:
        values = (w.get_value(True, return_internal_type=True) for w in self._weights.values())
        return sum(int(value.size) for value in values)

    def libraries(self) -> Json:
        return {"framework": theano.__version__, "blas": blas_in_use()}


def _shared(values: Named) -> Json:
    return {name: theano.shared(value, name, borrow=True) for name, value in values}


def _fill(variables: Json, values: Named) -> None:
    for name, value in values:
        variables[name].set_value(value, borrow=True)
