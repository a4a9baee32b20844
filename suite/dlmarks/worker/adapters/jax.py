"""JAX: jax.lax operations in NHWC under jax.jit."""

import os
from typing import Any, Iterator, Sequence, Tuple

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax import lax

from ..adapter import Adapter, CaseError, Outputs
from ..channels_last import ChannelsLast, move_channels_last
from ..seeded import Array, Batch, Json


class JaxAdapter(Adapter):
    layout = "NHWC"

    def __init__(self, job: Json) -> None:
        self._device = _configure(job["device"] == "gpu")
        self._layers = job["network"]["layers"]
        self._order = ChannelsLast(job["network"])
        self._weights = {
            name: jax.device_put(value, self._device)
            for name, value in self._order.weights(job["seed"])
        }
        self._traces = 0
        # Weights and inputs are arguments, so that XLA cannot fold them into constants.
        self._step = jax.jit(jax.value_and_grad(self._loss, has_aux=True))
        self._forward = jax.jit(self._loss)

    def _loss(self, weights: Json, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        self._traces += 1
        logits = _sequence(self._layers, weights, inputs)
        chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1)
        return -chosen.mean(), logits

    def load(self, batch: Batch) -> None:
        on_host = (move_channels_last(batch.inputs), batch.labels)
        self._batch = jax.block_until_ready(jax.device_put(on_host, self._device))

    def step(self) -> Outputs:
        (loss, logits), gradients = self._step(self._weights, *self._batch)
        return Outputs(loss, logits, gradients)

    def forward(self) -> Outputs:
        return Outputs(*self._forward(self._weights, *self._batch))

    def wait(self, outputs: Outputs) -> None:
        jax.block_until_ready(outputs)

    def to_host(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def gradients(self, outputs: Outputs) -> Iterator[Tuple[str, Array]]:
        found = outputs.gradients.items()
        return self._order.restored((name, np.asarray(gradient)) for name, gradient in found)

    def device_of(self, outputs: Outputs) -> str:
        return "cpu" if any(d.platform == "cpu" for d in outputs.logits.devices()) else "gpu"

    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree_util.tree_leaves(self._weights))

    def libraries(self) -> Json:
        return {"framework": jax.__version__, "jaxlib": jaxlib.__version__}

    def trace_count(self) -> int:
        return self._traces


def _sequence(layers: Sequence[Json], weights: Json, values: Any) -> Any:
    for node in layers:
        values = _layer(node, weights, values)
    return values


def _layer(node: Json, weights: Json, values: Any) -> Any:
    kind = node["type"]
    if kind == "max-pool":
        return _pool(node, values, -np.inf, lax.max)
    if kind == "average-pool":
        return _pool(node, values, 0.0, lax.add) / node["kernel"] ** 2
    if kind == "flatten":
        return values.reshape(len(values), -1)
    if kind == "concat":
        return jnp.concatenate([_sequence(b, weights, values) for b in node["branches"]], axis=-1)
    kernel, bias = (weights[weight["name"]] for weight in node["weights"])
    if kind == "conv":
        values = lax.conv_general_dilated(
            values,
            kernel,
            [node["stride"]] * 2,
            [tuple(node["padding"])] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
    else:
        values = values @ kernel
    values = values + bias
    return jax.nn.relu(values) if node["activation"] == "relu" else values


def _pool(node: Json, values: Any, start: float, reduce: Any) -> Any:
    kernel, stride, padding = node["kernel"], node["stride"], tuple(node["padding"])
    window, strides = (1, kernel, kernel, 1), (1, stride, stride, 1)
    return lax.reduce_window(
        values, start, reduce, window, strides, ((0, 0), padding, padding, (0, 0))
    )


def _configure(on_gpu: bool) -> Any:
    # JAX would stop at 75% of the GPU's memory, and run out where the others fit.
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", "0.9")
    # Naming the platform turns JAX's silent fall-back to the CPU into an error.
    jax.config.update("jax_platforms", "cuda" if on_gpu else "cpu")
    jax.config.update("jax_default_matmul_precision", "highest")
    try:
        return jax.devices()[0]
    except (RuntimeError, AssertionError) as error:
        raise CaseError(
            f"JAX sees no {'GPU' if on_gpu else 'CPU'}: {error}".rstrip(": ")
        ) from error


ADAPTER = JaxAdapter
