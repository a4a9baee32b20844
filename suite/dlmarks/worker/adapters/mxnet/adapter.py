"""MXNet: a symbol bound to executors, as its Module interface does it."""

import os
from typing import Any, Dict, Iterable, List, Optional, Tuple

from ...messages import NetworkJob

# MXNet has no switch for TF32. This is NVIDIA's, set before MXNet loads cuDNN and cuBLAS.
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"

import mxnet as mx
import numpy as np

from ... import seeded
from ...adapter import Adapter, CaseError, Named, Outputs
from ...messages import Json
from ...seeded import Array, Batch
from ..functional import cleared_state, node_named, statistic_names
from .layers import MxnetPass, block_name
from .optimiser import Optimiser

_INPUTS, _LABELS = "the inputs", "the labels"


class MxnetAdapter(Adapter):
    layout = "NCHW"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._context = _open_device(job)
        # cuDNN corrects it, and the CPU's kernels do not.
        self.stores_unbiased_variance = self._on_gpu
        self._batch_size: int = job["batch"]
        shapes = _stored_shapes(self._network)
        self._arrays = self._zeros(shapes)
        self._weights = _by_weight(self._network, self._arrays)
        self._gradient_arrays = self._zeros(shapes) if self._trains else {}
        self._gradients = _by_weight(self._network, self._gradient_arrays) if self._trains else {}
        self._fill(self._weights, seeded.named_weights(self._seed, self._network))
        self._carried = cleared_state(self._network, self._batch_size)
        self._arrays.update(self._state_and_batch())

        self._executors: Dict[bool, Any] = {}
        if self._trains:
            # A dropout's rate is fixed in its symbol, so switching it off takes a second executor.
            self._executors = dict.fromkeys([True, False], self._bind(training=True, drops=True))
            if seeded.nodes_of(self._network, "dropout"):
                self._executors[False] = self._bind(training=True, drops=False)
        self._inference = self._bind(training=False, drops=False)
        self._drops = True
        self._optimiser: Optional[Optimiser] = None
        if self._updates:
            weights, gradients = list(self._weights.values()), list(self._gradients.values())
            self._optimiser = Optimiser(self._training, weights, gradients)

    def _zeros(self, shapes: Json) -> Json:
        return {name: mx.nd.zeros(tuple(shape), self._context) for name, shape in shapes.items()}

    def _state_and_batch(self) -> Json:
        state = dict(seeded.named_statistics(self._seed, self._network), **self._carried)
        arrays = {name: mx.nd.array(value, self._context) for name, value in state.items()}
        # Tokens and labels are floats too, as is MXNet's custom.
        shapes = {_INPUTS: self._network["input"], _LABELS: self._network.get("labels", ())}
        batch = {name: [self._batch_size, *shape] for name, shape in shapes.items()}
        return dict(arrays, **self._zeros(batch))

    def _fill(self, arrays: Json, values: Iterable[Tuple[str, Array]]) -> None:
        for name, value in values:
            arrays[name][:] = value

    def _bind(self, training: bool, drops: bool) -> Any:
        symbols = {name: mx.sym.var(name) for name in self._arrays}
        run = MxnetPass(symbols, self._batch_size, training, drops, self._on_gpu)
        logits = run.sequence(self._network["layers"], symbols[_INPUTS])
        self.extra_work = sorted(run.extra_work.union(self.extra_work))
        loss = -mx.sym.pick(mx.sym.log_softmax(logits), symbols[_LABELS]).mean()
        if self._sums_tokens:
            loss = loss * self._network["labels"][0]
        results = [logits]
        if training:
            weights = _by_weight(self._network, symbols)
            for name, factor in self._training["l2"].items():
                loss = loss + factor / 2 * weights[name].square().sum()
            results += [run.state[name] for name in self._carried]
        graph = mx.sym.Group([mx.sym.make_loss(loss), *map(mx.sym.stop_gradient, results)])
        return graph.bind(
            self._context,
            self._arrays,
            args_grad=self._gradient_arrays if training else None,
            grad_req=dict.fromkeys(self._gradient_arrays, "write") if training else "null",
            aux_states=self._arrays,
            # The executors never run at once, so they can share the memory for activations.
            shared_exec=self._executors.get(True),
        )

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        return tuple(mx.nd.array(array, mx.cpu(), np.float32) for array in batch)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        """Into the arrays that the executors read."""
        bound = (self._arrays[_INPUTS], self._arrays[_LABELS])
        return tuple(source.copyto(target) for source, target in zip(batch, bound))

    def _clear_carried_state(self, batch_size: int) -> None:
        self._fill(self._arrays, self._carried.items())

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        executor = self._executors[self._drops]
        loss, logits, *states = executor.forward(is_train=True)
        executor.backward()
        for name, state in zip(self._carried, states):
            state.copyto(self._arrays[name])
        if self._optimiser:
            self._optimiser.update()
        return Outputs(loss, logits)

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        return Outputs(*self._inference.forward(is_train=False))

    def control(self, rate: float, dropout: bool) -> None:
        self._drops = dropout
        if self._optimiser:
            self._optimiser.set_rate(rate)

    def restore(self) -> None:
        self._fill(self._arrays, seeded.named_statistics(self._seed, self._network))
        if self._updates:
            self._fill(self._weights, seeded.named_weights(self._seed, self._network))

    def wait(self, outputs: Outputs) -> None:
        # MXNet is asynchronous on a CPU too.
        mx.nd.waitall()

    def to_host(self, tensor: Any) -> Array:
        values = tensor.asnumpy()
        # MXNet's scalars have one axis.
        return values[0] if values.shape == (1,) else values

    def own_weights(self) -> Named:
        return ((name, weight.asnumpy()) for name, weight in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        return ((name, gradient.asnumpy()) for name, gradient in self._gradients.items())

    def clipping_norm(self) -> Optional[float]:
        return self._optimiser.norm if self._optimiser else None

    def statistics(self) -> Named:
        return ((name, self._arrays[name].asnumpy()) for name in statistic_names(self._network))

    def drop(self, name: str, values: Array) -> Array:
        run = MxnetPass({}, len(values), True, self._drops, self._on_gpu)
        graph = run.layer(node_named(self._network, name), mx.sym.var(_INPUTS))
        executor = graph.bind(self._context, [mx.nd.array(values, self._context)])
        return executor.forward(is_train=True)[0].asnumpy()

    def device_of(self, outputs: Outputs) -> str:
        return "gpu" if outputs.logits.context.device_type == "gpu" else "cpu"

    def device_memory(self) -> Optional[int]:
        """MXNet's allocator keeps no count."""
        return None

    def parameter_count(self) -> int:
        return sum(int(weight.size) for weight in self._weights.values())

    def libraries(self) -> Json:
        versions = {"framework": mx.__version__}
        if self._on_gpu:
            return versions
        features = mx.runtime.Features()
        names = {"MKLDNN": "onednn", "BLAS_MKL": "mkl", "BLAS_OPEN": "openblas"}
        blas = next((name for flag, name in names.items() if features.is_enabled(flag)), None)
        return dict(versions, blas=blas)


def _stored_shapes(network: Json) -> Dict[str, List[int]]:
    shapes = {}
    for node in seeded.walk(network["layers"]):
        own = {weight["name"]: weight["shape"] for weight in node.get("weights", ())}
        if node["type"] == "lstm":
            # The block ends with a second bias, which stays zero.
            own = {block_name(node): [sum(map(_size, own.values())) + 4 * node["units"]]}
        shapes.update(own)
    return shapes


def _by_weight(network: Json, stored: Json) -> Json:
    """Arrays or symbols, one for each weight. An LSTM's arrays are views of its block."""
    parts = {}
    for node in seeded.walk(network["layers"]):
        start = 0
        for weight in node.get("weights", ()):
            name, end = weight["name"], start + _size(weight["shape"])
            if node["type"] != "lstm":
                parts[name] = stored[name]
                continue
            block = stored[block_name(node)]
            is_array = isinstance(block, mx.nd.NDArray)
            part = block[start:end] if is_array else block.slice_axis(0, start, end)
            parts[name], start = part.reshape(tuple(weight["shape"])), end
    return parts


def _size(shape: List[int]) -> int:
    return int(np.prod(shape))


def _open_device(job: NetworkJob) -> Any:
    if job["device"] != "gpu":
        return mx.cpu()
    if not mx.context.num_gpus():
        raise CaseError("MXNet sees no GPU")
    return mx.gpu(0)


ADAPTER = MxnetAdapter
