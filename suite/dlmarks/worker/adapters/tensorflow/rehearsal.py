"""TensorFlow without a GPU: the graph that the GPU would get, held against its kernels."""

from collections import Counter
from typing import Any, Dict, List
from unittest import mock

import tensorflow as tf
from tensorflow.python.framework import kernels

from ...adapter import CaseError, serves
from ...channel import Channel
from ...messages import NetworkJob
from ...seeded import Array
from ...tasks.rehearse import RehearsalJob, batch_shape, one_sample
from .adapter import TensorFlowAdapter, configure
from .serving import TensorFlowServer

# Their output is their first input's memory.
_VIEWS = (
    "Identity",
    "IdentityN",
    "Reshape",
    "ExpandDims",
    "Squeeze",
    "StopGradient",
    "EnsureShape",
)
# These take over their first input's memory if nothing else needs it.
_IN_PLACE = ("BiasAdd", "Relu", "ReluGrad", "AddV2", "AddN", "Mul", "RealDiv", "Sub", "Softmax")


class TensorFlowRehearsal(TensorFlowAdapter):
    def _open_device(self, job: NetworkJob) -> str:
        configure(job)
        # Its variables then stay on the host, while its graph is placed on the GPU.
        tf.config.set_soft_device_placement(True)
        return "/GPU:0"

    def functions(self) -> List[Any]:
        """The step first, and then inference if that is timed beside it."""
        return [self._step, self._forward] if self._trains else [self._forward]

    def batch(self, job: NetworkJob) -> List[Any]:
        self._clear_carried_state(job["batch"])
        staged = self._stage(one_sample(job))
        return [tf.TensorSpec(batch_shape(job, part), part.dtype) for part in staged]


class ServingRehearsal(TensorFlowServer, TensorFlowRehearsal):
    def _gathered(self, pool: Array, starts: Array, columns: int, transposed: bool) -> Any:
        shape = [columns, len(starts)] if transposed else [len(starts), columns]
        return _untouched(shape, self.half or tf.float32)

    def batch(self, job: NetworkJob) -> List[Any]:
        return [] if self.decodes else [tf.TensorSpec([job["batch"], self._length], tf.int64)]


def _untouched(shape: Any, kind: Any = tf.float32) -> Any:
    """Memory that is never written takes no room on the host."""
    same_size = tf.float16 if kind == tf.bfloat16 else kind
    return tf.bitcast(tf.raw_ops.Empty(shape=shape, dtype=same_size), kind)


def rehearse(job: RehearsalJob, channel: Channel) -> None:
    with mock.patch.object(tf, "zeros", _untouched):
        adapter = (ServingRehearsal if serves(job) else TensorFlowRehearsal)(job)
    compiles = job["mode"] == "compiled"
    batch = adapter.batch(job)
    graphs = [function.get_concrete_function(*batch).graph for function in adapter.functions()]
    # Compiling changes which tensors exist.
    need = None if compiles else _peak_bytes(graphs[0])
    channel.send(
        reached="traced", device_bytes=need, options=adapter.options, layout=adapter.layout
    )
    if not tf.test.is_built_with_cuda():
        raise CaseError("this build of TensorFlow has no CUDA")
    if compiles:
        for function in adapter.functions():
            function.experimental_get_compiler_ir(*batch)("hlo", device_name=_host_name())
        channel.send(
            reached="traced", notes=["XLA takes the whole step; compiling it needs the GPU"]
        )
        return
    operations = (operation for graph in graphs for operation in graph.get_operations())
    lacking = sorted({_described(op) for op in operations if not _has_gpu_kernel(op)})
    if lacking:
        raise CaseError(
            f"TensorFlow has no GPU kernel for {', '.join(lacking)}, and would use the CPU"
        )
    channel.send(reached="kernels")


def _host_name() -> str:
    return "/job:localhost/replica:0/task:0/device:CPU:0"


def _described(operation: Any) -> str:
    kinds = [tensor.dtype.name for tensor in [*operation.inputs, *operation.outputs]]
    return f"{operation.type} in {kinds[0]}" if kinds else str(operation.type)


def _has_gpu_kernel(operation: Any) -> bool:
    def allows(constraint: Any) -> bool:
        value = operation.node_def.attr[constraint.name]
        kinds = [value.type] if value.HasField("type") else value.list.type
        return set(kinds) <= set(constraint.allowed_values.list.type)

    return any(
        kernel.device_type in ("GPU", "DEFAULT")
        and not kernel.label
        and all(map(allows, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(operation.type).kernel
    )


def _peak_bytes(graph: Any) -> int:
    """With the operations in the order of tracing, and each tensor freed after its last use."""
    operations = graph.get_operations()
    owner: Dict[str, str] = {}
    for operation in operations:
        for index, tensor in enumerate(operation.outputs):
            is_view = operation.type in _VIEWS
            owner[tensor.name] = owner[operation.inputs[index].name] if is_view else tensor.name
    kept = [*graph.inputs, *graph.outputs]
    uses = Counter(owner[t.name] for t in [*kept, *(t for op in operations for t in op.inputs)])
    live: Dict[str, int] = {}
    peak = 0
    for operation in operations:
        inputs = [owner[tensor.name] for tensor in operation.inputs]
        uses.subtract(inputs)
        if operation.type in _IN_PLACE and not uses[inputs[0]]:
            live.pop(inputs[0], None)
        if operation.type not in (*_VIEWS, "ReadVariableOp"):
            live.update((tensor.name, _bytes(tensor)) for tensor in operation.outputs)
        peak = max(peak, sum(live.values()))
        live = {name: size for name, size in live.items() if uses[name]}
    return peak + sum(map(_bytes, graph.variables))


def _bytes(tensor: Any) -> int:
    is_data = tensor.dtype not in (tf.resource, tf.variant)
    return int((tensor.shape.num_elements() or 0) * tensor.dtype.size) if is_data else 0
