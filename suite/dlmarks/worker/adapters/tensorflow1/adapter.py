"""TensorFlow 1: one graph, and one call of its session for each step."""

from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.data_flow_ops import StagingArea

from ... import seeded
from ...adapter import Adapter, CaseError, Named, Outputs
from ...channels_last import move_channels_last
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from ..functional import cleared_state, node_named, statistic_names
from .layers import DROPOUT_SWITCH, TensorFlow1Pass
from .optimiser import update
from .weights import WeightLayout

_RATE = "learning rate"


class _Step(NamedTuple):
    operation: Any
    run: Callable[..., Any]
    # These read what the last run has left on the device.
    outputs: Outputs


class _Shelf:
    """Holds a step's results on the device. A fetch would copy them, and so would a variable."""

    def __init__(self, count: int) -> None:
        self._area = StagingArea([tf.float32] * count)
        self.cleared = self._area.clear()

    def put(self, tensors: Sequence[Any]) -> Tuple[Any, List[Any]]:
        """The operation that stores them, and tensors that read them back."""
        with tf.control_dependencies([self.cleared]):
            stored = self._area.put(list(tensors))
        return stored, list(self._area.peek(0))


class TensorFlow1Adapter(Adapter):
    layout = "NHWC"

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._session = _open_session(job)
        self._device = "/device:GPU:0" if self._on_gpu else "/device:CPU:0"
        self._layout = WeightLayout(self._network, self._on_gpu)
        self._norm: Any = None
        with self._session.graph.as_default(), tf.device(self._device):
            self._build(job["batch"])

    def _build(self, batch_size: int) -> None:
        weights = self._layout.stored(self._seed)
        state = dict(seeded.named_statistics(self._seed, self._network))
        state.update(cleared_state(self._network, batch_size))
        state.update({DROPOUT_SWITCH: np.float32(0), _RATE: np.float32(0)})
        self._weights = {name: _variable(value, trainable=True) for name, value in weights.items()}
        self._state = {name: _variable(value) for name, value in state.items()}
        self._assign(self._weights, weights)
        self._assign(self._state, state)
        blank = self._stage(seeded.random_batch(self._seed, "blank", self._network, batch_size))
        self._inputs = list(map(_placeholder if self._feeds_from_host else _variable, blank))
        before = set(tf.global_variables())
        self._inference = self._inference_step()
        self._training_step = self._gradient_step() if self._trains else self._inference
        of_optimiser = [variable for variable in tf.global_variables() if variable not in before]
        self._session.run(tf.variables_initializer(of_optimiser))

    def _assign(self, variables: Any, values: Dict[Any, Array]) -> None:
        feed = {variables[key].initial_value: value for key, value in values.items()}
        self._session.run([variables[key].initializer for key in values], feed)

    def _forward_pass(self, shelf: _Shelf, training: bool) -> Tuple[Any, Any, Json]:
        # The last step's results are freed first.
        with tf.control_dependencies([shelf.cleared]):
            inputs, labels = map(tf.identity, self._inputs)
        run = TensorFlow1Pass(self._weights, self._state, training, self._on_gpu)
        logits = run.sequence(self._network["layers"], inputs)
        self.extra_work = sorted(run.extra_work.union(self.extra_work))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        loss = tf.reduce_mean(losses)
        return loss * int(labels.shape[1]) if self._sums_tokens else loss, logits, run.state

    def _inference_step(self) -> _Step:
        shelf = _Shelf(2)
        loss, logits, _ = self._forward_pass(shelf, training=False)
        stored, kept = shelf.put([loss, logits])
        return self._step_of(stored, Outputs(*kept))

    def _gradient_step(self) -> _Step:
        clips = bool(self._updates and self._training["clip_norm"])
        shelf = _Shelf(2 + len(self._weights) + clips)
        loss, logits, state = self._forward_pass(shelf, training=True)
        by_weight = self._layout.by_weight(self._weights)
        for name, factor in self._training["l2"].items():
            loss += factor * tf.nn.l2_loss(by_weight[name])
        weights = list(self._weights.values())
        # Without the gate, a weight could change while the backward pass still reads it.
        sparse_or_dense = tf.gradients(loss, weights, gate_gradients=self._updates)
        # An embedding's gradient is made dense, as in the other frameworks.
        gradients = list(map(tf.convert_to_tensor, sparse_or_dense))
        results, applied = [loss, logits, *gradients], gradients
        if clips:
            applied, norm = tf.clip_by_global_norm(gradients, self._training["clip_norm"])
            results.append(norm)
        stored, kept = shelf.put(results)
        operations = [stored]
        # By now, nothing reads the old weights or state.
        with tf.control_dependencies([stored]):
            for name, variable in self._state.items():
                if state[name] is not variable:
                    operations.append(tf.assign(variable, state[name]))
            if self._updates:
                settings = self._training["optimiser"]
                operations.append(update(settings, self._state[_RATE], applied, weights))
        self._norm = kept[-1] if clips else None
        outputs = Outputs(kept[0], kept[1], dict(zip(self._weights, kept[2:])))
        return self._step_of(tf.group(*operations), outputs)

    def _step_of(self, operation: Any, outputs: Outputs) -> _Step:
        fed = self._inputs if self._feeds_from_host else None
        return _Step(operation, self._session.make_callable(operation, fed), outputs)

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        # int32 tensors are always kept on the host.
        arrays = (move_channels_last(batch.inputs), batch.labels)
        return tuple(a.astype(np.int64) if a.dtype == np.int32 else a for a in arrays)

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        if not self._feeds_from_host:
            self._assign(self._inputs, dict(enumerate(batch)))
            return tuple(self._inputs)
        # The session copies a feed to a GPU, but uses it in place on a CPU.
        return batch if self._on_gpu else tuple(array.copy() for array in batch)

    def _clear_carried_state(self, batch_size: int) -> None:
        self._assign(self._state, cleared_state(self._network, batch_size))

    def _run(self, step: _Step, *batch: Any) -> Outputs:
        step.run(*(batch if self._feeds_from_host else ()))
        return step.outputs

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        return self._run(self._training_step, inputs, labels)

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        return self._run(self._inference, inputs, labels)

    def control(self, rate: float, dropout: bool) -> None:
        self._assign(self._state, {_RATE: rate, DROPOUT_SWITCH: float(dropout)})

    def restore(self) -> None:
        self._assign(self._state, dict(seeded.named_statistics(self._seed, self._network)))
        if self._updates:
            self._assign(self._weights, self._layout.stored(self._seed))

    def wait(self, outputs: Outputs) -> None:
        """A session returns only when its devices are done."""

    def to_host(self, tensor: Any) -> Array:
        return self._session.run(tensor)

    def _fetched(self, tensors: Json) -> Named:
        return iter(self._layout.by_weight(self._session.run(tensors)).items())

    def own_weights(self) -> Named:
        return self._fetched(self._weights)

    def own_gradients(self, outputs: Outputs) -> Named:
        return self._fetched(outputs.gradients)

    def gradients(self, outputs: Outputs) -> Named:
        return self._layout.restored(self.own_gradients(outputs))

    def clipping_norm(self) -> Optional[float]:
        return None if self._norm is None else float(self.to_host(self._norm))

    def statistics(self) -> Named:
        stored = {name: self._state[name] for name in statistic_names(self._network)}
        yield from self._session.run(stored).items()

    def drop(self, name: str, values: Array) -> Array:
        run = TensorFlow1Pass(self._weights, self._state, True, self._on_gpu)
        with self._session.graph.as_default(), tf.device(self._device):
            return self.to_host(run.layer(node_named(self._network, name), tf.constant(values)))

    def device_of(self, outputs: Outputs) -> str:
        if not self._on_gpu:
            return "cpu"  # the session has no other device
        # Only a run tells where operations were placed, and inference changes nothing.
        metadata, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
        feed = dict(zip(self._inputs, self._batch)) if self._feeds_from_host else None
        self._session.run(self._inference.operation, feed, options, metadata)
        nodes = (node for graph in metadata.partition_graphs for node in graph.node)
        loss = next(node for node in nodes if node.op == "SparseSoftmaxCrossEntropyWithLogits")
        return "gpu" if "GPU:" in loss.device else "cpu"

    def device_memory(self) -> Optional[int]:
        if not self._on_gpu:
            return None
        with self._session.graph.as_default(), tf.device(self._device):
            return int(self.to_host(tf.contrib.memory_stats.MaxBytesInUse()))

    def parameter_count(self) -> int:
        weights = self._session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
        return sum(weight.shape.num_elements() for weight in weights)

    def libraries(self) -> Json:
        versions = {"framework": tf.__version__}
        # As in all the makers' wheels of TensorFlow 1.
        return versions if self._on_gpu else dict(versions, blas="eigen")


def _placeholder(like: Array) -> Any:
    return tf.placeholder(tf.as_dtype(like.dtype), like.shape)


def _variable(like: Array, trainable: bool = False) -> Any:
    """Its value is fed, since a constant would stay in the graph, which holds 2 GB at most."""
    return tf.Variable(_placeholder(like), trainable=trainable)


def _open_session(job: NetworkJob) -> Any:
    on_gpu = job["device"] == "gpu"
    config = tf.ConfigProto(
        intra_op_parallelism_threads=job["threads"],
        inter_op_parallelism_threads=min(job["threads"], 2),
        device_count={"GPU": int(on_gpu)},
        # Some integer operations have no GPU kernel.
        allow_soft_placement=on_gpu,
    )
    session = tf.Session(graph=tf.Graph(), config=config)
    if on_gpu and not any(device.device_type == "GPU" for device in session.list_devices()):
        raise CaseError("TensorFlow sees no GPU")
    return session


ADAPTER = TensorFlow1Adapter
