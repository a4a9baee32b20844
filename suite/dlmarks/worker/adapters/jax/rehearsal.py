"""JAX without a GPU: XLA compiles the step to machine code for a card that is only described."""

import os
import sys
from contextlib import ExitStack
from typing import Any, Iterable, List, Tuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

from ... import seeded
from ...adapter import CaseError, serves
from ...channel import Channel
from ...host import loaded_libraries
from ...messages import Json, NetworkJob
from ...seeded import Array
from ...tasks.rehearse import RehearsalJob, batch_shape, one_sample
from .adapter import MEMORY_SHARE, JaxAdapter, bytes_needed, configure
from .serving import JaxServer

# From each compute capability on: KiB of shared memory for a multiprocessor and for a block, and
# threads for a multiprocessor. The figures are those of the CUDA programming guide.
_LIMITS = {
    (5, 0): (64, 48, 2048),
    (5, 2): (96, 48, 2048),
    (6, 0): (64, 48, 2048),
    (6, 1): (96, 48, 2048),
    (7, 0): (96, 96, 2048),
    (7, 5): (64, 64, 1024),
    (8, 0): (164, 163, 2048),
    (8, 6): (100, 99, 1536),
    (9, 0): (228, 227, 2048),
    (12, 0): (100, 99, 1536),
}
# The first line only steers XLA's guesses of cost, and is typical of no card in particular.
_TARGET = """
platform_name: "CUDA"
device_description_str: "sm_{major}{minor}"
dnn_version_info {{ major: {cudnn[0]} minor: {cudnn[1]} patch: {cudnn[2]} }}
gpu_device_info {{
  core_count: 80 fpus_per_core: 64 clock_rate_ghz: 1.5 memory_bandwidth: 1000000000000
  l2_cache_size: 6291456 device_memory_size: {memory}
  cuda_compute_capability {{ major: {major} minor: {minor} {features} }}
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: {threads}
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: {per_block}
  shared_memory_per_core: {per_core}
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
  dnn_version: "{cudnn[0]}.{cudnn[1]}.{cudnn[2]}" runtime_version: "{cuda}.0"
}}
"""
# Where the card's memory is unknown, XLA is to save none by computing things twice.
_AMPLE_MEMORY = 1 << 40


class JaxRehearsal(JaxAdapter):
    """Holds only the shapes of its tensors."""

    def _open_device(self, job: Any) -> Any:
        configure(job, "cpu")
        host = jax.devices()[0]
        self.card = _described_card(job)
        return host

    def _put(self, tensors: Json, values: Iterable[Tuple[str, Array]]) -> None:
        for name, value in values:
            tensors[name] = jax.ShapeDtypeStruct(value.shape, value.dtype)

    def _placed(self, optimiser_state: Json) -> Any:
        return optimiser_state

    def _try_compiling(self, function: Any, *arguments: Any) -> None:
        self.lowered(function, *arguments)

    def lowered(self, function: Any, *arguments: Any) -> Any:
        sharding = jax.sharding.SingleDeviceSharding(self.card) if self.card else None
        shapes = jax.tree.map(
            lambda like: jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=sharding), arguments
        )
        return function.trace(*shapes).lower(lowering_platforms=("cuda",))

    def programs(self, job: NetworkJob) -> List[Any]:
        """The step first, and then inference if that is timed beside it."""
        self.prepare_for_timing()
        self._clear_carried_state(job["batch"])
        staged = self._stage(one_sample(job))
        batch = [jax.ShapeDtypeStruct(batch_shape(job, part), part.dtype) for part in staged]
        step = [self.lowered(self._step, *self._held(), *batch)] if self._trains else []
        return [*step, self.lowered(self._forward, self._weights, self._state, *batch)]


class ServingRehearsal(JaxServer, JaxRehearsal):
    def _gathered(self, pool: Array, starts: Array, columns: int, transposed: bool) -> Any:
        shape = (columns, len(starts)) if transposed else (len(starts), columns)
        return self._zeros(shape, self.half or np.float32)

    def _zeros(self, shape: Tuple[int, ...], kind: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, kind)

    def programs(self, job: NetworkJob) -> List[Any]:
        self.seek(0)
        self.feed(np.zeros(job["batch"]))
        prompts = self._zeros((job["batch"], self._length), np.int32)
        return [self.lowered(self._step, self._weights, self._state if self.decodes else prompts)]


def rehearse(job: RehearsalJob, channel: Channel) -> None:
    # Those checks ask the driver. Their part that concerns the image is made below.
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    with _without_asking_the_driver(job):
        adapter = (ServingRehearsal if serves(job) else JaxRehearsal)(job)
        programs = adapter.programs(job)
        channel.send(reached="traced", options=adapter.options, layout=adapter.layout)
        if not adapter.card:
            raise CaseError("this build of JAX has no CUDA")
        notes = []
        if seeded.nodes_of(job["network"], "lstm"):
            notes.append("the memory that cuDNN keeps for an LSTM is not counted")
        if adapter.options.get("attention") == "cudnn":
            if "__cudnn$fmha" not in programs[0].as_text():
                raise CaseError("cuDNN's attention was chosen, but the program does not call it")
            notes.append("cuDNN's attention was only traced, since cuDNN needs the GPU to build it")
            jax.clear_caches()
            with mock.patch.object(jax.nn, "dot_product_attention", _in_attentions_place):
                programs = adapter.programs(job)
    needs = [bytes_needed(program.compile()) for program in programs]
    channel.send(reached="compiled", device_bytes=needs[0], usable_share=MEMORY_SHARE, notes=notes)


def _in_attentions_place(query: Any, key: Any, value: Any, **settings: Any) -> Any:
    """Like the fused kernel, it keeps its three operands for the backward pass, and no scores."""
    query, key, value = jax.lax.optimization_barrier((query, key, value))
    return query * (key * value).sum((1, 2), keepdims=True)


def _without_asking_the_driver(job: NetworkJob) -> ExitStack:
    """Tracing asks the GPU for its compute capability, and for the sizes of an LSTM's buffers."""
    from jax._src.cudnn import fused_attention_stablehlo as attention
    from jax._src.lib import gpu_rnn

    def wanted(text: str) -> List[int]:
        return list(map(int, text.split(".")))

    answers = [
        (attention, "check_compute_capability", lambda text: job["capability"] >= wanted(text)),
        (attention, "is_cuda_compute_capability_equal", lambda t: job["capability"] == wanted(t)),
        (gpu_rnn, "compute_rnn_workspace_reserve_space_sizes", lambda *sizes: (4, 4)),
    ]
    patches = ExitStack()
    for module, name, answer in answers:
        patches.enter_context(mock.patch.object(module, name, answer, create=True))
    return patches


def _described_card(job: RehearsalJob) -> Any:
    """None in a build without CUDA."""
    from jax._src.lib import cuda_versions

    if cuda_versions is None:
        return None
    _check_versions()
    major, minor = job["capability"][:2]
    per_core, per_block, threads = _LIMITS[max(key for key in _LIMITS if key <= (major, minor))]
    versions = loaded_libraries()
    text = _TARGET.format(
        major=major,
        minor=minor,
        features="feature_extension: ACCELERATED_FEATURES" if major >= 9 else "",
        threads=threads,
        per_core=per_core << 10,
        per_block=per_block << 10,
        memory=job["device_memory"] or _AMPLE_MEMORY,
        cudnn=versions["cudnn"].split("."),
        cuda=versions["cuda"],
    )
    described = topologies.get_topology_desc(platform="cuda", target_config=text, topology="1x1x1")
    return described.devices[0]


def _check_versions() -> None:
    """JAX's own check of NVIDIA's libraries, without which it would not open the GPU."""
    for name, plugin in list(sys.modules.items()):
        if name.startswith("jax_plugins.") and hasattr(plugin, "_check_cuda_versions"):
            versions = plugin.cuda_versions
            # From CUDA 13.5 on, the profiler gives its version only through the driver.
            unasked = {"cuda_device_count": int, "cupti_get_version": versions.cupti_build_version}
            with mock.patch.multiple(versions, **unasked):
                plugin._check_cuda_versions(raise_on_first_error=True)
