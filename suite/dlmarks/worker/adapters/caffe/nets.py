"""Caffe's nets as it runs them."""

import tempfile
from typing import Any, Callable, Dict

import caffe
import numpy as np
from caffe.proto import caffe_pb2

from ...adapter import Outputs
from ...messages import Json
from ...seeded import Array
from .layers import CARRYING, INPUTS, LABELS, RESTARTING, Description


def read_as_file(message: Any, read: Callable[[str], Any]) -> Any:
    """Caffe takes descriptions from files only."""
    with tempfile.NamedTemporaryFile("w", suffix=".prototxt", encoding="utf-8") as file:
        file.write(str(message))
        file.flush()
        return read(file.name)


def create_net(message: Any) -> Any:
    return read_as_file(message, lambda path: caffe.Net(path, message.state.phase))


class Runner:
    """A net, with its blobs by name."""

    def __init__(self, description: Description, net: Any) -> None:
        self.net, self._description = net, description
        self._last_layer = len(net.layers) - 1
        self._blobs: Dict[str, Any] = net.blobs
        self._held: Any = None
        for name in self._blobs.keys() & {RESTARTING, CARRYING}:
            self._blobs[name].data[1:] = 1

    def feed(self, inputs: Array, labels: Array) -> None:
        """Copies the batch into the net, unless the net holds this very one."""
        if inputs is not self._held:
            self._blobs[INPUTS].data[...] = inputs
            self._blobs[LABELS].data[...] = labels
            self._held = inputs

    def carry_state(self, carries: bool) -> None:
        if CARRYING in self._blobs:
            self._blobs[CARRYING].data[0] = carries

    def forward(self) -> None:
        # The public method would also gather the outputs, in Python.
        self.net._forward(0, self._last_layer)

    def forward_and_backward(self) -> None:
        self.net.clear_param_diffs()
        self.forward()
        self.net._backward(self._last_layer, 0)

    def outputs(self) -> Outputs:
        terms = self._description.loss_terms.items()
        loss = sum(factor * float(self._blobs[name].data) for name, factor in terms)
        return Outputs(np.array(loss), self._blobs[self._description.logits].data)

    def layer_blobs(self, layer: str) -> Any:
        return self.net.layer_dict[layer].blobs

    def weights(self) -> Dict[str, Any]:
        places = self._description.places.items()
        return {name: self.layer_blobs(layer)[position] for name, (layer, position) in places}


class DropoutSwitch:
    """A layer's phase is fixed, so a twin in the test phase stands in while dropout is off."""

    def __init__(self, net: Any, node: Json) -> None:
        self._net = net
        self._index = list(net._layer_names).index(node["name"])
        self._alone = _dropout_alone(node["rate"])
        self._off, self._on = self._alone.layers[1], net.layers[self._index]

    def set(self, dropout: bool) -> None:
        self._net.layers[self._index] = self._on if dropout else self._off

    def apply(self, values: Array) -> Array:
        self._alone.layers[1] = self._net.layers[self._index]
        self._alone.blobs["values"].reshape(*values.shape)
        return self._alone.forward(values=values)["dropped"].copy()


def _dropout_alone(rate: float) -> Any:
    message = caffe_pb2.NetParameter(state={"phase": "TEST"})
    add = message.layer.add
    add(type="Input", name="values", top=["values"], input_param={"shape": [{"dim": [1]}]})
    settings = {"dropout_ratio": rate}
    add(type="Dropout", name="dropped", bottom=["values"], top=["dropped"], dropout_param=settings)
    return create_net(message)
