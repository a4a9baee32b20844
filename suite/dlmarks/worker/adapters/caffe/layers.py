"""The network as Caffe's description of a net. Sequences have time as their first axis."""

from typing import Any, Dict, List, NamedTuple, Sequence, Set, Tuple

import numpy as np
from caffe.proto import caffe_pb2

from ... import seeded
from ...adapter import Unsupported
from ...messages import Json
from ...seeded import Array

INPUTS, LABELS = "inputs", "labels"
# For each token of each sample: 1 if an LSTM goes on from its last state, 0 if from zeros.
RESTARTING, CARRYING = "restarting", "carrying"

_MAX_BLOB_VALUES = 2**31 - 1
_ACTIVATIONS = {"relu": "ReLU", "sigmoid": "Sigmoid", "tanh": "TanH"}
_LACKS = {
    "gelu": "Caffe has no error function, which GELU needs",
    "attention": "Caffe has no product of batched matrices, which attention needs",
    "to-tokens": "Caffe has no layer that transposes, which to-tokens needs",
}


class Place(NamedTuple):
    """Where a net keeps a weight."""

    layer: str
    position: int


class Description:
    """A method for each type of layer takes the name of a blob and gives that of its result."""

    def __init__(self, network: Json, batch_size: int, training: bool) -> None:
        self._batch_size, self._training = batch_size, training
        self.net = caffe_pb2.NetParameter()
        self.net.state.phase = caffe_pb2.TRAIN if training else caffe_pb2.TEST
        self.places: Dict[str, Place] = {}
        self.extra_work: List[str] = []
        # The loss is the sum of these blobs, each times its factor.
        self.loss_terms: Dict[str, float] = {}
        # Results that no backward pass reads, so that the next layer may work in place.
        self._spent: Set[str] = set()
        self._add_inputs(network)
        self.logits = self._sequence(network["layers"], INPUTS)
        self._add_loss(network)

    def _add(self, kind: str, name: str, bottoms: Sequence[str], top: str = "", **rest: Any) -> str:
        self.net.layer.add(type=kind, name=name, bottom=bottoms, top=[top or name], **rest)
        return top or name

    def _input(self, name: str, shape: Sequence[int]) -> str:
        return self._add("Input", name, [], input_param={"shape": [{"dim": shape}]})

    def _batched(self, shape: Sequence[int]) -> List[int]:
        if len(shape) == 2:
            return [shape[0], self._batch_size, shape[1]]
        return [self._batch_size, *shape]

    def _add_inputs(self, network: Json) -> None:
        if "vocabulary" in network:
            self._input(INPUTS, [*network["input"], self._batch_size])
        else:
            self._input(INPUTS, self._batched(network["input"]))
        self._input(LABELS, [*network.get("labels", ()), self._batch_size])
        lstms = seeded.nodes_of(network, "lstm")
        for name in (RESTARTING, CARRYING) if lstms else ():
            self._input(name, [lstms[0]["input"][0], self._batch_size])

    def _add_loss(self, network: Json) -> None:
        training, labelled_tokens = network["training"], network.get("labels", ())
        summed = labelled_tokens and training["token_loss"] == "sum"
        self._loss_term(
            "SoftmaxWithLoss",
            "cross entropy",
            [self.logits, LABELS],
            labelled_tokens[0] if summed else 1,
            softmax_param={"axis": -1},
        )
        # The solver's own weight decay would reach neither the loss nor the gradients.
        weights = (w for node in seeded.walk(network["layers"]) for w in node.get("weights", ()))
        for weight in weights if self._training else ():
            name = weight["name"]
            if name in training["l2"]:
                shared = self._add(
                    "Parameter",
                    name + " shared",
                    [],
                    param=[{"name": name}],
                    parameter_param={"shape": {"dim": weight["shape"]}},
                )
                factor, squares = training["l2"][name] / 2, {"operation": "SUMSQ"}
                self._loss_term(
                    "Reduction", name + " L2", [shared], factor, reduction_param=squares
                )

    def _loss_term(
        self, kind: str, name: str, bottoms: Sequence[str], factor: float, **rest: Any
    ) -> None:
        self.loss_terms[self._add(kind, name, bottoms, loss_weight=[factor], **rest)] = factor

    def _sequence(self, layers: Sequence[Json], blob: str) -> str:
        for node in layers:
            blob = self._layer(node, blob)
        return blob

    def _layer(self, node: Json, blob: str) -> str:
        kind, activation = node["type"], node.get("activation", "none")
        method = getattr(self, "_" + kind.replace("-", "_"), None)
        if not method:
            raise _lack(kind)
        if np.prod(self._batched(node["output"])) > _MAX_BLOB_VALUES:
            raise Unsupported(f"{node['name']} gives more values than a blob of Caffe's can hold")
        blob = str(method(node, blob))
        if activation == "none":
            return blob
        if activation not in _ACTIVATIONS:
            raise _lack(activation)
        self._spent.discard(blob)
        return self._add(_ACTIVATIONS[activation], f"{node['name']} {activation}", [blob], blob)

    def _parameters(self, layer: str, names: Sequence[str]) -> List[Json]:
        """Layers that name the same parameter share it."""
        for position, name in enumerate(names):
            self.places.setdefault(name, Place(layer, position))
        return [{"name": name} for name in names]

    def _conv(self, node: Json, blob: str) -> str:
        name, weights = node["name"], _weight_names(node)
        padding, skipped, sides = _even_padding(node, rounds_up=False)
        settings = {
            "num_output": node["output"][0],
            "kernel_size": [node["kernel"]],
            "stride": [node["stride"]],
            "pad": [padding],
            "bias_term": len(weights) == 2,
        }
        parameters = self._parameters(name, weights)
        self._add("Convolution", name, [blob], param=parameters, convolution_param=settings)
        blob = self._cropped(node, skipped, sides, "a crop after each unevenly padded convolution")
        self._spent.add(blob)
        return blob

    def _max_pool(self, node: Json, blob: str) -> str:
        return self._pool(node, blob, "MAX")

    def _average_pool(self, node: Json, blob: str) -> str:
        return self._pool(node, blob, "AVE")

    def _pool(self, node: Json, blob: str, method: str) -> str:
        padding, skipped, sides = _even_padding(node, rounds_up=True)
        window = {"kernel_size": node["kernel"], "stride": node["stride"], "pad": padding}
        self._add("Pooling", node["name"], [blob], pooling_param=dict(window, pool=method))
        return self._cropped(node, skipped, sides, "a crop after each pool that gives too much")

    def _cropped(self, node: Json, skipped: int, sides: List[int], extra_work: str) -> str:
        name: str = node["name"]
        if sides == list(node["output"][1:]):
            return name
        self._note(extra_work)
        return self._crop(name + " cropped", name, node["output"], axis=2, offset=[skipped])

    def _crop(self, name: str, blob: str, shape: Sequence[int], **settings: Any) -> str:
        # Caffe crops to the shape of another blob, whose values it never allocates.
        model = self._input(name + " shape", self._batched(shape))
        return self._add("Crop", name, [blob, model], crop_param=settings)

    def _note(self, extra_work: str) -> None:
        if extra_work not in self.extra_work:
            self.extra_work.append(extra_work)

    def _flatten(self, node: Json, blob: str) -> str:
        name = node["name"]
        if len(node["input"]) == 3:
            return self._add("Flatten", name, [blob])
        self._note("a copy of each sequence that is flattened")
        tokens = [f"{name} token {index}" for index in range(node["input"][0])]
        self.net.layer.add(
            type="Slice", name=name + " tokens", bottom=[blob], top=tokens, slice_param={"axis": 0}
        )
        joined = self._add("Concat", name + " joined", tokens, concat_param={"axis": 2})
        return self._without_time(node, joined)

    def _pick_token(self, node: Json, blob: str) -> str:
        name, shape = node["name"] + " alone", [1, *node["output"]]
        token = self._crop(name, blob, shape, axis=0, offset=[node["index"], 0, 0])
        return self._without_time(node, token)

    def _without_time(self, node: Json, blob: str) -> str:
        shape = {"dim": self._batched(node["output"])}
        return self._add("Reshape", node["name"], [blob], reshape_param={"shape": shape})

    def _dense(self, node: Json, blob: str) -> str:
        name = node["name"]
        weights = ([node["tied"]] if "tied" in node else []) + _weight_names(node)
        settings = {"num_output": node["output"][-1], "axis": -1, "bias_term": len(weights) == 2}
        parameters = self._parameters(name, weights)
        return self._add(
            "InnerProduct", name, [blob], param=parameters, inner_product_param=settings
        )

    def _batch_norm(self, node: Json, blob: str) -> str:
        name, scale = node["name"], node["name"] + " scale"
        settings = {"eps": node["epsilon"], "moving_average_fraction": 1 - node["momentum"]}
        top = blob if blob in self._spent else name
        self._add("BatchNorm", name, [blob], top, batch_norm_param=settings)
        parameters = self._parameters(scale, _weight_names(node))
        return self._add(
            "Scale", scale, [top], top, param=parameters, scale_param={"bias_term": True}
        )

    def _lrn(self, node: Json, blob: str) -> str:
        size = 2 * node["radius"] + 1
        # Caffe divides alpha by the window's size.
        settings = {"alpha": node["alpha"] * size, "beta": node["beta"], "k": node["offset"]}
        return self._add("LRN", node["name"], [blob], lrn_param=dict(settings, local_size=size))

    def _dropout(self, node: Json, blob: str) -> str:
        if not self._training:
            return blob
        settings = {"dropout_ratio": node["rate"]}
        return self._add("Dropout", node["name"], [blob], dropout_param=settings)

    def _embedding(self, node: Json, blob: str) -> str:
        name = node["name"]
        vocabulary, units = node["weights"][0]["shape"]
        settings = {"input_dim": vocabulary, "num_output": units, "bias_term": False}
        parameters = self._parameters(name, _weight_names(node))
        return self._add("Embed", name, [blob], param=parameters, embed_param=settings)

    def _lstm(self, node: Json, blob: str) -> str:
        name = node["name"]
        kernel, recurrent, bias = _weight_names(node)
        return self._add(
            "LSTM",
            name,
            [blob, CARRYING if self._training and node["carry_state"] else RESTARTING],
            param=self._parameters(name, [kernel, bias, recurrent]),
            recurrent_param={"num_output": node["units"]},
        )

    def _concat(self, node: Json, blob: str) -> str:
        return self._add("Concat", node["name"], self._branches(node, blob))

    def _residual(self, node: Json, blob: str) -> str:
        return self._add("Eltwise", node["name"], self._branches(node, blob))

    def _branches(self, node: Json, blob: str) -> List[str]:
        self._spent.discard(blob)
        return [self._sequence(branch, blob) for branch in node["branches"]]


def with_gates_swapped(values: Array) -> Array:
    """Turns the seeded order of an LSTM's gates (i, f, g, o) into Caffe's (i, f, o, g), or back."""
    gates = np.split(values, 4)
    return np.concatenate([gates[0], gates[1], gates[3], gates[2]])


def _weight_names(node: Json) -> List[str]:
    return [weight["name"] for weight in node["weights"]]


def _lack(kind: str) -> Unsupported:
    return Unsupported(_LACKS.get(kind, f"the Caffe adapter lacks {kind}"))


def _even_padding(node: Json, rounds_up: bool) -> Tuple[int, int, List[int]]:
    """The least padding of both sides that gives all the node's windows.

    With it come the number of unwanted windows before the first, and the sides of the result.
    """
    kernel, stride, (padding, _) = node["kernel"], node["stride"], node["padding"]
    skipped = 0
    while True:
        sides = [_windows(side, kernel, stride, padding, rounds_up) for side in node["input"][1:]]
        if all(side - skipped >= wanted for side, wanted in zip(sides, node["output"][1:])):
            return padding, skipped, sides
        padding, skipped = padding + stride, skipped + 1


def _windows(side: int, kernel: int, stride: int, padding: int, rounds_up: bool) -> int:
    count = (side + 2 * padding - kernel + (stride - 1 if rounds_up else 0)) // stride + 1
    # A padded pool leaves out a window that starts beyond its input.
    starts_beyond = rounds_up and padding and (count - 1) * stride >= side + padding
    return count - 1 if starts_beyond else count
