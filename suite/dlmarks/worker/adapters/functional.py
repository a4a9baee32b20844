"""What TensorFlow and JAX share: a walk through the layers, with all state passed in and out."""

from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, List, Sequence

import numpy as np

from .. import seeded
from ..adapter import IN_16_BITS, IN_FP32
from ..messages import Json
from ..seeded import Array

# How the names of an LSTM's carried state end.
CARRIED = (".hidden", ".cell")


class Pass(ABC):
    """One forward pass. A subclass has a method for each type of layer, such as `max_pool`."""

    activations: Dict[str, Callable[[Any], Any]]

    def __init__(
        self, weights: Json, state: Json, training: bool, on_gpu: bool, half: Any = None
    ) -> None:
        self.weights, self.training, self.on_gpu = weights, training, on_gpu
        # The framework's 16-bit type, in mixed precision.
        self.half = half
        # Batch norm's statistics and the LSTMs' carried state. Training replaces its entries.
        self.state = dict(state)

    def sequence(self, layers: Sequence[Json], values: Any) -> Any:
        for node in layers:
            values = self.layer(node, values)
        return values

    def layer(self, node: Json, values: Any) -> Any:
        if node["type"] in IN_16_BITS:
            values = self.narrow(values)
        elif node["type"] in IN_FP32:
            values = self.wide(values)
        values = getattr(self, node["type"].replace("-", "_"))(node, values)
        activation = node.get("activation", "none")
        return values if activation == "none" else self.activations[activation](values)

    def weights_of(self, node: Json) -> List[Any]:
        weights = [self.weights[weight["name"]] for weight in node["weights"]]
        return list(map(self.narrow, weights)) if node["type"] in IN_16_BITS else weights

    def tied_to(self, node: Json) -> Any:
        return self.narrow(self.weights[node["tied"]])

    def narrow(self, values: Any) -> Any:
        return values if self.half is None else self.cast(values, self.half)

    def wide(self, values: Any) -> Any:
        return values if self.half is None else self.cast(values, np.float32)

    def alike(self, parts: List[Any]) -> List[Any]:
        """In 32 bits unless all have 16."""
        is_mixed = self.half is not None and len({part.dtype for part in parts}) > 1
        return list(map(self.wide, parts)) if is_mixed else parts

    def cast(self, values: Any, kind: Any) -> Any:
        return values.astype(kind)

    def residual(self, node: Json, values: Any) -> Any:
        body, shortcut = self.alike([self.sequence(branch, values) for branch in node["branches"]])
        return body + shortcut

    def position_embedding(self, node: Json, values: Any) -> Any:
        return self.wide(values) + self.weights_of(node)[0]

    def pick_token(self, node: Json, values: Any) -> Any:
        return values[:, node["index"]]

    def lstm(self, node: Json, values: Any) -> Any:
        name, carries = node["name"], self.training and node["carry_state"]
        if carries:
            hidden, cell = self.state[name + ".hidden"], self.state[name + ".cell"]
        else:
            hidden = cell = self.zeros([values.shape[0], node["units"]])
        values, hidden, cell = self.run_lstm(node, values, hidden, cell)
        if carries:
            self.state.update({name + ".hidden": hidden, name + ".cell": cell})
        return values

    @abstractmethod
    def run_lstm(self, node: Json, values: Any, hidden: Any, cell: Any) -> Sequence[Any]:
        """The outputs, and the last hidden and cell states."""

    @abstractmethod
    def zeros(self, shape: List[int]) -> Any: ...


def probe_products(run: Pass, rows: Any, images: Any) -> Dict[str, Any]:
    """`run` has the weights that `probe_weights` gives, and the images have their channels last."""
    conv = {"type": "conv", "weights": [{"name": "conv"}], "stride": 1, "padding": [0, 0]}
    dense = {"type": "dense", "weights": [{"name": "dense"}]}
    return {"dense": run.layer(dense, rows), "conv": run.layer(conv, images)}


def probe_weights(kernel: Array) -> Dict[str, Array]:
    return {"dense": kernel.T, "conv": kernel.T[None, None]}


def cleared_state(network: Json, batch_size: int) -> Dict[str, Array]:
    return {
        node["name"] + part: np.zeros((batch_size, node["units"]), np.float32)
        for node in seeded.carrying_nodes(network)
        for part in CARRIED
    }


def node_named(network: Json, name: str) -> Json:
    return next(node for node in seeded.walk(network["layers"]) if node["name"] == name)


def statistic_names(network: Json) -> List[str]:
    nodes = seeded.nodes_of(network, "batch-norm")
    return [statistic["name"] for node in nodes for statistic in node["statistics"]]
