"""A Keras 3 model, in whichever framework the stack has."""

import math
from contextlib import contextmanager
from functools import wraps
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple

import keras
import numpy as np
from keras import layers, ops

from .. import seeded
from ..adapter import Unsupported
from ..messages import Json
from ..seeded import Array
from .program import BatchNorm, Loss, Pass, Program, Watcher, conv_node, recurrent_node

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D)


class KerasProgram(Program):
    keeps_initial_weights = False

    def __init__(self, model: Any, inputs: Any, loss: Optional[Loss]) -> None:
        super().__init__(model, inputs, loss)
        if not model.built:
            self.call_with(model, self._as_tensors(self.inputs), training=False)
            self.dropout = type(self.dropout)(layer for _, layer in self.layers())
        self.weights = _named(model.trainable_variables)
        self.state = _named(model.non_trainable_variables, taken=self.weights)
        self._draws = 0

    def widen(self) -> None:
        """It was built in float64, unless it overrules the policy."""
        if not any(weight.dtype == "float64" for weight in self.weights.values()):
            raise Unsupported("it sets its own dtype, so it has no float64")

    def call_with(self, model: Any, inputs: Sequence[Any], training: bool) -> Any:
        arguments = self.arguments(inputs)
        is_tuple = isinstance(arguments, tuple)
        return model(list(arguments) if is_tuple else arguments, training=training)

    def call(self, values: Json, inputs: Sequence[Any], training: bool) -> Tuple[Any, Json]:
        """Its outputs with these values for its variables, and the state that has changed."""
        variables = {**self.weights, **self.state}
        with keras.StatelessScope([(v, values[name]) for name, v in variables.items()]) as scope:
            before = {name: scope.get_current_value(v) for name, v in self.state.items()}
            outputs = self.call_with(self.model, inputs, training)
        after = {name: scope.get_current_value(v) for name, v in self.state.items()}
        return outputs, {name: value for name, value in after.items() if value is not before[name]}

    def _as_tensors(self, inputs: List[Array]) -> List[Any]:
        wide = keras.config.dtype_policy().variable_dtype
        return [ops.convert_to_tensor(x, wide if x.dtype.kind == "f" else None) for x in inputs]

    def is_tensor(self, value: Any) -> bool:
        return bool(ops.is_tensor(value))

    def is_float(self, tensor: Any) -> bool:
        return "float" in str(tensor.dtype)

    def to_fp32(self, tensor: Any) -> Any:
        return ops.cast(tensor, "float32")

    def count(self, length: int, like: Any) -> Any:
        return ops.arange(length, dtype="int32")

    def mean(self, tensor: Any) -> Any:
        return ops.mean(tensor)

    def reshaped(self, tensor: Any, shape: Sequence[int]) -> Any:
        return ops.reshape(tensor, shape)

    def cross_entropy(self, logits: Any) -> Any:
        rows = ops.reshape(logits, (-1, logits.shape[-1]))
        labels = ops.expand_dims(self.labels_for(rows), 1)
        return -ops.mean(ops.take_along_axis(ops.log_softmax(rows), labels, axis=1))

    def repeated(self, rows: Any, repeats: int) -> Any:
        return ops.repeat(rows, repeats, axis=0)

    def blurred(self, tensor: Any, share: float) -> Any:
        self._draws += 1
        noise = seeded.uniform(self._draws, "rounding", tuple(tensor.shape), share / math.sqrt(3))
        return tensor * (1 + ops.cast(ops.convert_to_tensor(noise), tensor.dtype))

    def read(self, tensor: Any) -> Array:
        return ops.convert_to_numpy(tensor)

    def write(self, tensor: Any, values: Array) -> None:
        tensor.assign(np.asarray(values, tensor.dtype))

    def layers(self) -> Iterator[Tuple[str, Any]]:
        return ((layer.name, layer) for layer in self.model._flatten_layers())

    def batch_norms(self) -> Iterator[BatchNorm]:
        return (norm for _, norm in self._batch_norms())

    def _batch_norms(self) -> Iterator[Tuple[Any, BatchNorm]]:
        names = {id(variable): name for name, variable in {**self.state, **self.weights}.items()}
        for _, layer in self.layers():
            if isinstance(layer, layers.BatchNormalization):
                own = (layer.gamma, layer.beta, layer.moving_mean, layer.moving_variance)
                yield layer, BatchNorm(*(names.get(id(variable)) for variable in own))

    def layer_kinds(self) -> List[Json]:
        own = [layer for _, layer in self.layers()]
        shapes = {(c.kernel_size[0], c.strides[0]) for c in own if isinstance(c, _CONVOLUTIONS)}
        recurs = any(isinstance(layer, layers.RNN) for layer in own)
        return [conv_node(*each) for each in sorted(shapes)] + [recurrent_node()] * recurs

    @contextmanager
    def watching(self, watcher: Watcher) -> Iterator[None]:
        """A recurrent layer stands for its cell, which runs within the framework's own loop."""

        def watched(layer: Any, call: Any) -> Any:
            @wraps(call)
            def call_and_tell(*inputs: Any, **options: Any) -> Any:
                outputs = call(*inputs, **options)
                return watcher(layer.name, layer, [*inputs, *options.values()], outputs)

            return call_and_tell

        own = [layer for _, layer in self.layers()]
        cells = [layer.cell for layer in own if isinstance(layer, layers.RNN)]
        hidden = {id(part) for cell in cells for part in cell._flatten_layers()}
        chosen = [layer for layer in own if id(layer) not in hidden and _computes(layer)]
        for layer in chosen:
            vars(layer)["call"] = watched(layer, layer.call)
        try:
            yield
        finally:
            for layer in chosen:
                del vars(layer)["call"]

    def observe(self, inputs: List[Array], training: bool, loss: Optional[Loss] = None) -> Pass:
        def run(weights: Json, state: Json, tensors: List[Any]) -> Tuple[Any, List[Any]]:
            outputs, _ = self.call({**weights, **state}, tensors, training)
            self.floats(outputs)
            return loss(outputs) if loss else None, self.tensors(outputs)

        arguments = _values(self.weights), _values(self.state), self._as_tensors(inputs)
        if not loss:
            return Pass(list(map(self.read, run(*arguments)[1])), None, {})
        (value, outputs), found = _DIFFERENTIATE[keras.backend.backend()](run, *arguments)
        gradients = {name: self.read(found[name]) for name in self.weights if name in found}
        return Pass(list(map(self.read, outputs)), float(self.read(value)), gradients)

    def batch_statistics(self) -> Dict[str, Array]:
        fresh = [(layer, norm) for layer, norm in self._batch_norms() if norm in self.fresh_norms]
        if not fresh:
            return {}
        momenta = [layer.momentum for layer, _ in fresh]
        for layer, _ in fresh:
            layer.momentum = 0.0
        values = _values({**self.weights, **self.state})
        _, after = self.call(values, self._as_tensors(self.inputs), training=True)
        for (layer, _), momentum in zip(fresh, momenta):
            layer.momentum = momentum
        names = (name for _, norm in fresh for name in (norm.mean, norm.variance) if name)
        return {name: self.read(after[name]) for name in names if name in after}

    def count_macs(self) -> Optional[int]:
        counts: List[float] = []

        def count(name: str, layer: Any, inputs: Sequence[Any], outputs: Any) -> Any:
            shapes = [tuple(tensor.shape) for tensor in self.tensors(list(inputs))]
            if shapes:
                counts.append(_macs_of(layer, shapes, tuple(self.tensors(outputs)[0].shape)))
            return outputs

        with self.watching(count):
            self.observe(self.inputs, training=False)
        return round(sum(counts))


def _computes(layer: Any) -> bool:
    is_leaf = len(layer._flatten_layers()) == 1
    return is_leaf or isinstance(layer, (layers.RNN, layers.MultiHeadAttention))


def _macs_of(layer: Any, inputs: List[Tuple[int, ...]], output: Tuple[int, ...]) -> float:
    """Of Keras's own layers. It has no counter that would see into others."""
    size = math.prod  # Keras 3 needs a Python that has it
    kernels = sum(size(w.shape) for w in layer.weights if "kernel" in w.name)
    if isinstance(layer, layers.MultiHeadAttention):
        pairs = size(inputs[0][:-1]) * size(inputs[1][1:-1])
        return float(pairs * layer.num_heads * (layer.key_dim + layer.value_dim))
    if isinstance(layer, (layers.Dense, layers.EinsumDense)):
        return math.sqrt(size(inputs[0]) * size(output) * kernels)
    by_input = isinstance(layer, layers.RNN) or type(layer).__name__.endswith("Transpose")
    shape = inputs[0] if by_input else output
    channels = (
        shape[1 if getattr(layer, "data_format", "") == "channels_first" else -1] if kernels else 1
    )
    return float(kernels * size(shape) // channels)


def _named(variables: Sequence[Any], taken: Any = ()) -> Json:
    named: Json = {}
    for position, variable in enumerate(variables):
        is_free = variable.path not in named and variable.path not in taken
        named[variable.path if is_free else f"{position}/{variable.path}"] = variable
    return named


def _values(variables: Json) -> Json:
    return {name: variable.value for name, variable in variables.items()}


Run = Callable[..., Tuple[Any, List[Any]]]


def _in_torch(run: Run, weights: Json, *rest: Any) -> Tuple[Any, Json]:
    import torch

    result = run(weights, *rest)
    found = torch.autograd.grad(result[0], list(weights.values()), allow_unused=True)
    return result, {name: value for name, value in zip(weights, found) if value is not None}


def _in_tensorflow(run: Run, weights: Json, *rest: Any) -> Tuple[Any, Json]:
    import tensorflow as tf

    with tf.GradientTape() as tape:
        result = run(weights, *rest)
    found = tape.gradient(result[0], weights).items()
    return result, {name: tf.convert_to_tensor(g) for name, g in found if g is not None}


def _in_jax(run: Run, weights: Json, *rest: Any) -> Tuple[Any, Json]:
    import jax

    # Compiling it whole is several times quicker than compiling each operation.
    result, found = jax.jit(jax.value_and_grad(run, has_aux=True))(weights, *rest)
    return result, found


_DIFFERENTIATE = {"torch": _in_torch, "tensorflow": _in_tensorflow, "jax": _in_jax}
