"""JAX: the whole step, with its update, under one jax.jit."""

import os
import sys
from functools import lru_cache
from typing import Any, Dict, Iterable, List, Optional, Tuple, cast

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np

from ... import seeded
from ...adapter import Adapter, CaseError, Named, Outputs, compile_cache
from ...channels_last import ChannelsLast, move_channels_last
from ...host import share_one_heap
from ...messages import FrameworkJob, Json, NetworkJob
from ...seeded import Array, Batch
from ..functional import cleared_state, node_named, probe_products, probe_weights, statistic_names
from ..xla import offer_kernels, offer_layouts, set_xla_flags
from . import optimiser
from .layers import DROPOUT_SWITCH, RANDOM_KEY, XLA_IN_FP32, JaxPass

# How compiled code names the libraries to which XLA hands a CPU's matrix products.
_BLAS_MARKS = {"__onednn": "onednn", "__ynn": "ynnpack", "__xnn": "xnnpack"}
_HALF_TYPES = {"bf16": jnp.bfloat16, "fp16": jnp.float16}
# JAX would stop at 75% of the GPU's memory, and run out where the others fit.
MEMORY_SHARE = 0.9
_FIRST_WITH_TENSOR_CORES, _FIRST_WITH_FUSED_ATTENTION = [7, 0], [8, 0]
_WIDEST_FUSED_HEAD = 128


class JaxAdapter(Adapter):
    layout = "NHWC"
    # The device's own peak includes autotuning, and cannot be reset.
    memory_method = "compiled"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._device, self.half = self._open_device(job), _HALF_TYPES.get(self._precision)
        offer_layouts(self, job)
        offer_kernels(self, job, "jax", jax.__version__)
        self._capability = job["capability"]
        self._attention = self._choose_attention(job)
        self._order = ChannelsLast(self._network)
        self._weights: Json = {}
        self._state: Json = {}
        self._put(self._weights, self._seeded_weights())
        self._put(self._state, self._seeded_state())
        self._has_dropout = bool(seeded.nodes_of(self._network, "dropout"))
        if self._has_dropout:
            self._put(self._state, [(RANDOM_KEY, jax.random.key(self._seed))])
        self._traces = 0
        # Weights and inputs are arguments, so that XLA cannot fold them into constants.
        self._forward = jax.jit(self._inference)
        if self._updates:
            fresh = optimiser.initial_state(self._training, self._weights)
            self._optimiser_state = self._placed(fresh)
            self._step = jax.jit(self._gradients_and_update, donate_argnums=(0, 1))
        else:
            self._step = jax.jit(self._gradients)

    def _open_device(self, job: NetworkJob) -> Any:
        return open_device(job)

    def _seeded_weights(self) -> Named:
        return self._order.weights(self._seed)

    def _choose_attention(self, job: NetworkJob) -> str:
        if not attention_nodes(self._network):
            return "xla"
        kernel = self._attention_kernel(job["batch"] // job["ranks"], job["step"] == "decode")
        if self._on_gpu or self._network.get("is_decoder"):
            self.options["attention"] = kernel
        return kernel

    def _attention_kernel(self, batch: int, decodes: bool) -> str:
        """Left to itself, JAX never takes cuDNN's fused kernel."""
        if self.half is not None and self._on_gpu and self._capability < _FIRST_WITH_TENSOR_CORES:
            return XLA_IN_FP32
        if self.half is None or self._capability < _FIRST_WITH_FUSED_ATTENTION:
            return "xla"
        kinds = {
            (*n["input"], n["heads"], n.get("kv_heads", n["heads"]), n.get("causal", True))
            for n in attention_nodes(self._network)
        }
        return "cudnn" if all(self._cudnn_attends(batch, decodes, *k) for k in kinds) else "xla"

    def _cudnn_attends(self, batch: int, decodes: bool, *kind: Any) -> bool:
        """What cuDNN has depends on its version, the GPU and the shape, so it is asked."""
        tokens, units, heads, kv_heads, causal = kind

        def attend(query: Any, key: Any) -> Any:
            lengths = jnp.full(batch, tokens, jnp.int32)
            mask = {"key_value_seq_lengths": lengths} if decodes else {"is_causal": causal}
            mixed = jax.nn.dot_product_attention(query, key, key, implementation="cudnn", **mask)
            return mixed.sum()

        width = units // heads
        if width % 8 or width > _WIDEST_FUSED_HEAD:
            return False
        try:
            query = jax.ShapeDtypeStruct((batch, 1 if decodes else tokens, heads, width), self.half)
            key = jax.ShapeDtypeStruct((batch, tokens, kv_heads, width), self.half)
            probe = jax.grad(attend, (0, 1)) if self._trains else attend
            self._try_compiling(jax.jit(probe), query, key)
        except (NotImplementedError, RuntimeError, ValueError) as refusal:
            print(
                f"Attention is left to XLA, since cuDNN's was refused: {refusal}", file=sys.stderr
            )
            return False
        return True

    def _try_compiling(self, function: Any, *arguments: Any) -> None:
        function.lower(*arguments).compile()

    def _put(self, tensors: Json, values: Iterable[Tuple[str, Array]]) -> None:
        for name, value in values:
            tensors[name] = jax.device_put(value, self._device)

    def _placed(self, optimiser_state: Json) -> Any:
        return jax.device_put(optimiser_state, self._device)

    def _pass(self, weights: Json, state: Json, training: bool) -> JaxPass:
        return JaxPass(weights, state, training, self._on_gpu, self.half, self._attention)

    def _cross_entropy(self, logits: Any, labels: Any) -> Any:
        logs = jax.nn.log_softmax(logits.astype(jnp.float32))
        chosen = jnp.take_along_axis(logs, labels[..., None], axis=-1)
        return -chosen.sum() / (len(labels) if self._sums_tokens else labels.size)

    def _loss_and_logits(
        self, weights: Json, state: Json, inputs: Any, labels: Any, training: bool
    ) -> Tuple[Any, Any, Json]:
        """And the state afterwards."""
        run = self._pass(weights, state, training)
        logits = run.sequence(self._network["layers"], inputs)
        return self._cross_entropy(logits, labels), logits, run.state

    def _inference(self, weights: Json, state: Json, inputs: Any, labels: Any) -> Outputs:
        self._traces += 1
        return Outputs(*self._loss_and_logits(weights, state, inputs, labels, training=False)[:2])

    def _gradients(
        self, weights: Json, state: Json, inputs: Any, labels: Any
    ) -> Tuple[Outputs, Json]:
        self._traces += 1

        def loss_of(weights: Json) -> Any:
            loss, logits, after = self._loss_and_logits(weights, state, inputs, labels, True)
            for name, factor in self._training["l2"].items():
                loss += factor / 2 * jnp.sum(weights[name] ** 2)
            return loss * self._loss_scale, (loss, logits, after)

        gradients, (loss, logits, after) = jax.grad(loss_of, has_aux=True)(weights)
        if self._loss_scale != 1:
            gradients = {name: value / self._loss_scale for name, value in gradients.items()}
        return Outputs(loss, logits, gradients), after

    def _gradients_and_update(
        self, weights: Json, optimiser_state: Json, rate: Any, *arguments: Any
    ) -> Tuple[Any, ...]:
        outputs, state = self._gradients(weights, *arguments)
        updated = optimiser.update(
            self._training, weights, outputs.gradients, optimiser_state, rate
        )
        return (outputs, state, *updated)

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        arrays = (move_channels_last(batch.inputs), batch.labels)
        return tuple(in_host_memory(array, self._device) for array in arrays)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return tuple(jax.device_put(batch, self._device, may_alias=False))

    def _clear_carried_state(self, batch_size: int) -> None:
        self._put(self._state, cleared_state(self._network, batch_size).items())

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        return self._train_with(self._step, inputs, labels)

    def _train_with(self, step: Any, inputs: Any, labels: Any) -> Outputs:
        outputs, self._state, *updated = step(*self._held(), inputs, labels)
        if updated:
            self._weights, self._optimiser_state = updated
        return cast(Outputs, outputs)

    def _held(self) -> Tuple[Any, ...]:
        """What the job's step takes before the batch."""
        if self._updates:
            return self._weights, self._optimiser_state, self._rate, self._state
        return self._weights, self._state

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        outputs: Outputs = self._forward(self._weights, self._state, inputs, labels)
        return outputs

    def control(self, rate: float, dropout: bool) -> None:
        self._rate = jax.device_put(np.float32(rate), self._device)
        if self._has_dropout:
            self._put(self._state, [(DROPOUT_SWITCH, np.float32(dropout))])

    def restore(self) -> None:
        self._put(self._state, self._seeded_state())
        if self._updates:
            self._put(self._weights, self._seeded_weights())

    def wait(self, outputs: Outputs) -> None:
        jax.block_until_ready((outputs, self._weights, self._state))

    def to_host(self, tensor: Any) -> Array:
        values = np.asarray(uncached(tensor))
        return values.astype(np.float32) if values.itemsize == 2 else values

    def own_weights(self) -> Named:
        return ((name, self.to_host(weight)) for name, weight in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        return ((name, self.to_host(gradient)) for name, gradient in outputs.gradients.items())

    def gradients(self, outputs: Outputs) -> Named:
        return self._order.restored(self.own_gradients(outputs))

    def statistics(self) -> Named:
        return ((name, self.to_host(self._state[name])) for name in statistic_names(self._network))

    def drop(self, name: str, values: Array) -> Array:
        node = node_named(self._network, name)
        run = JaxPass({}, self._state, training=True, on_gpu=self._on_gpu)
        return self.to_host(run.layer(node, jax.device_put(values, self._device)))

    def products(self, rows: Array, images: Array, kernel: Array) -> Dict[str, Array]:
        probe = jax.jit(lambda weights, *xs: probe_products(self._pass(weights, {}, False), *xs))
        found = probe(probe_weights(kernel), rows, move_channels_last(images))
        return {layer: np.asarray(values, np.float32) for layer, values in found.items()}

    def device_of(self, outputs: Outputs) -> str:
        return "cpu" if any(d.platform == "cpu" for d in outputs.logits.devices()) else "gpu"

    def device_memory(self) -> Optional[int]:
        if not self._on_gpu:
            return None
        step = self._step if self._trains else self._forward
        return bytes_needed(step.lower(*self._held(), *self._fed()).compile())

    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree_util.tree_leaves(self._weights))

    def libraries(self) -> Json:
        versions = {"framework": jax.__version__, "jaxlib": jaxlib.__version__}
        return versions if self._on_gpu else dict(versions, blas=_cpu_blas())

    def trace_count(self) -> int:
        return self._traces


def attention_nodes(network: Json) -> List[Json]:
    return [n for kind in ("attention", "rotary-attention") for n in seeded.nodes_of(network, kind)]


def bytes_needed(program: Any) -> Optional[int]:
    """On each device. XLA lays out all of a program's memory when it compiles it."""
    sizes = program.memory_analysis()
    if sizes is None:
        return None
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return int(held + sizes.temp_size_in_bytes)


def in_host_memory(array: Array, device: Any) -> Any:
    """On a CPU, device_put may share a NumPy array's memory even when it is told to copy."""
    return jax.device_put(array, device) if device.platform == "cpu" else array


def uncached(array: Any) -> Any:
    """The same device buffer in a new array. An array keeps its host copy once it has made one."""
    return jax.make_array_from_single_device_arrays(array.shape, array.sharding, [array])


@lru_cache(maxsize=1)
def _cpu_blas() -> str:
    """What XLA compiles a large matrix product to; left to itself, it calls Eigen."""
    matrix = jax.ShapeDtypeStruct((1024, 1024), jnp.float32)
    compiled = jax.jit(jnp.matmul).lower(matrix, matrix).compile().as_text()
    return next((name for mark, name in _BLAS_MARKS.items() if mark in compiled), "eigen")


def configure(job: FrameworkJob, platform: str) -> None:
    set_xla_flags(job, "jax", jax.__version__)
    if job.get("shares_host_memory"):
        # Reserving most of it at once would starve the host.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", str(MEMORY_SHARE))
    # Naming the platform turns JAX's silent fall-back to the CPU into an error.
    # Keras builds a model on the CPU, which then comes second.
    jax.config.update(
        "jax_platforms", "cuda,cpu" if "model" in job and platform == "cuda" else platform
    )
    products = "tensorfloat32" if job["precision"] == "tf32" else "highest"
    jax.config.update("jax_default_matmul_precision", products)
    # Not in the standard mode, where each process is to make its own autotuning choices.
    if job["mode"] == "compiled" and compile_cache():
        jax.config.update("jax_compilation_cache_dir", compile_cache())
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def open_device(job: FrameworkJob) -> Any:
    on_gpu = job["device"] == "gpu"
    if not on_gpu:
        share_one_heap()
    configure(job, "cuda" if on_gpu else "cpu")
    try:
        return jax.devices()[0]
    except (RuntimeError, AssertionError) as error:
        raise CaseError(
            f"JAX sees no {'GPU' if on_gpu else 'CPU'}: {error}".rstrip(": ")
        ) from error


ADAPTER = JaxAdapter
