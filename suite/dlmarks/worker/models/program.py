"""A model with its inputs and its loss, as far as PyTorch's and Keras's can be treated alike."""

from abc import ABC, abstractmethod
from typing import (
    Any,
    Callable,
    ContextManager,
    Dict,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
)

import numpy as np

from ..adapter import CaseError
from ..messages import Json
from ..seeded import Array
from .dropout import Dropout
from .trees import mapped, tensors_in

# From the model's outputs to one number.
Loss = Callable[[Any], Any]
# Gets a layer's name, the layer, its inputs and its outputs, and gives the outputs to go on with.
Watcher = Callable[[str, Any, Sequence[Any], Any], Any]


class BatchNorm(NamedTuple):
    """The names of its tensors. Some layers lack some of them."""

    gain: Optional[str]
    bias: Optional[str]
    mean: Optional[str]
    variance: Optional[str]


class Pass(NamedTuple):
    outputs: List[Array]
    loss: Optional[float]
    gradients: Dict[str, Array]


class Program(ABC):
    # Those that are trained, and all other tensors that the model holds.
    weights: Dict[str, Any]
    state: Dict[str, Any]
    # Whether its framework's initial weights are the same wherever it can run.
    keeps_initial_weights: bool

    def __init__(self, model: Any, inputs: Any, loss: Optional[Loss]) -> None:
        self.model, self.own_loss, self._arguments = model, loss, inputs
        self.inputs = [self._on_host(tensor) for tensor in tensors_in(inputs, self._is_input)]
        if not self.inputs:
            raise CaseError(
                f"the inputs are a {type(inputs).__name__} that holds no tensor; "
                "give a tensor, or a tuple or a dictionary of them"
            )
        self.dropout = Dropout(layer for _, layer in self.layers())
        # The batch norms that have never been trained.
        self.fresh_norms: List[BatchNorm] = []

    def _is_input(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) or self.is_tensor(value)

    def _on_host(self, tensor: Any) -> Array:
        values = tensor if isinstance(tensor, np.ndarray) else self.read(tensor)
        return np.array(values, np.float32 if values.dtype.kind == "f" else None, order="C")

    def arguments(self, inputs: Sequence[Any]) -> Any:
        """These tensors in the places of the model's own."""
        remaining = list(inputs)
        return mapped(lambda _: remaining.pop(0), self._arguments, self._is_input)

    def tensors(self, outputs: Any) -> List[Any]:
        return tensors_in(outputs, self.is_tensor)

    def floats(self, outputs: Any) -> List[Any]:
        found = [tensor for tensor in self.tensors(outputs) if self.is_float(tensor)]
        if not found:
            raise CaseError(f"the model gives a {type(outputs).__name__} with no float tensor")
        return found

    def changed(self, change: Callable[[Any], Any], outputs: Any) -> Any:
        return mapped(change, outputs, self.is_tensor)

    def loss(self, outputs: Any) -> Any:
        """Always in fp32, which is what the labels that it may hold are in."""
        outputs = self.changed(lambda t: self.to_fp32(t) if self.is_float(t) else t, outputs)
        loss = (self.own_loss or self._default_loss)(outputs)
        if not self.is_tensor(loss) or len(loss.shape):
            shape = f" of shape {tuple(loss.shape)}" if self.is_tensor(loss) else ""
            raise CaseError(
                f"the loss is a {type(loss).__name__}{shape}, not a tensor of one value"
            )
        return loss

    def _default_loss(self, outputs: Any) -> Any:
        if isinstance(outputs, dict) and self.is_tensor(outputs.get("loss")):
            return outputs["loss"]
        first, *others = map(self._loss_of_one, self.floats(outputs))
        return sum(others, first)

    def _loss_of_one(self, output: Any) -> Any:
        if not len(output.shape):
            return output
        if len(output.shape) == 2 and output.shape[1] > 1:
            return self.cross_entropy(output)
        # A fixed pattern, since the mean square alone is constant after a normalising layer.
        column = [-1] + [1] * (len(output.shape) - 1)
        rows = self.reshaped(self.count(output.shape[0], output), column)
        pattern = (3 * rows + self.count(output.shape[-1], output)) % 5 - 2
        return self.mean((output - self.to_fp32(pattern) / 2) ** 2)

    def labels_for(self, logits: Any) -> Any:
        """One for each row, spread over the classes."""
        return (self.count(logits.shape[0], logits) * 61 + 1) % logits.shape[1]

    def parameter_count(self) -> int:
        return sum(int(np.prod(weight.shape)) for weight in self.weights.values())

    @abstractmethod
    def widen(self) -> None:
        """To float64."""

    @abstractmethod
    def is_tensor(self, value: Any) -> bool: ...

    @abstractmethod
    def is_float(self, tensor: Any) -> bool: ...

    @abstractmethod
    def to_fp32(self, tensor: Any) -> Any: ...

    @abstractmethod
    def count(self, length: int, like: Any) -> Any:
        """0, 1, 2 and so on, on the device of another tensor."""

    @abstractmethod
    def mean(self, tensor: Any) -> Any: ...

    @abstractmethod
    def cross_entropy(self, logits: Any) -> Any:
        """Over the last axis, with `labels_for` the rest."""

    @abstractmethod
    def reshaped(self, tensor: Any, shape: Sequence[int]) -> Any: ...

    @abstractmethod
    def repeated(self, rows: Any, repeats: int) -> Any:
        """With each row so many times over."""

    @abstractmethod
    def blurred(self, tensor: Any, share: float) -> Any:
        """With each value, and its gradient, off at random by up to this share of itself."""

    @abstractmethod
    def read(self, tensor: Any) -> Array: ...

    @abstractmethod
    def write(self, tensor: Any, values: Array) -> None: ...

    @abstractmethod
    def layers(self) -> Iterator[Tuple[str, Any]]:
        """At every depth."""

    @abstractmethod
    def batch_norms(self) -> Iterator[BatchNorm]: ...

    @abstractmethod
    def layer_kinds(self) -> List[Json]:
        """Its convolutions and recurrent layers, as nodes of a network."""

    @abstractmethod
    def watching(self, watcher: Watcher) -> ContextManager[None]:
        """Calls it after each layer that has weights or holds no other."""

    @abstractmethod
    def observe(self, inputs: List[Array], training: bool, loss: Optional[Loss] = None) -> Pass:
        """One pass in the plainest way, and back if there is a loss. The state stays as it is."""

    @abstractmethod
    def batch_statistics(self) -> Dict[str, Array]:
        """The means and variances that its fresh batch norms meet on its own inputs."""

    @abstractmethod
    def count_macs(self) -> Optional[int]:
        """Of inference on its own inputs."""


def conv_node(kernel: int, stride: int) -> Json:
    return {"type": "conv", "kernel": int(kernel), "stride": int(stride), "weights": []}


def recurrent_node() -> Json:
    return {"type": "lstm", "carry_state": False}
