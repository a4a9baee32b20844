"""Resolving a network file: every shape, weight and count that the worker and reports need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dlmarks.catalog import network as written
from dlmarks.catalog.yaml_file import Location, YamlFile

Shape = tuple[int, ...]
# A layer as the worker reads it; docs/development.md lists the keys.
Node = dict[str, Any]

_BIAS_DEVIATION = 0.1


@dataclass(frozen=True)
class Network:
    name: str
    title: str
    batch: int
    path: Path
    input: Shape
    classes: int
    layers: tuple[Node, ...]
    aliases: tuple[str, ...] = ()

    @cached_property
    def parameters(self) -> int:
        weights = (weight for node in walk(self.layers) for weight in node.get("weights", ()))
        return sum(math.prod(weight["shape"]) for weight in weights)

    @cached_property
    def macs(self) -> int:
        """Forward multiply-accumulates per sample: each output position uses the whole kernel."""
        return sum(
            math.prod(node["weights"][0]["shape"]) * math.prod(node["output"][1:])
            for node in walk(self.layers)
            if "weights" in node
        )

    def graph(self) -> dict[str, Any]:
        return {"input": self.input, "classes": self.classes, "layers": self.layers}


def walk(layers: Sequence[Node]) -> Iterator[Node]:
    for node in layers:
        yield node
        for branch in node.get("branches", ()):
            yield from walk(branch)


def load_network(path: Path) -> Network:
    file = YamlFile.read(path)
    spec = file.parse(written.NetworkFile, name=path.stem)
    if len(spec.input) not in (1, 3):
        raise file.error(["input"], "input: give [channels, height, width] or [features]")
    layers = _Resolver(file).sequence(spec.layers, spec.input, ["layers"], prefix="")
    if not isinstance(spec.layers[-1], written.Dense) or layers[-1]["output"][0] < 2:
        raise file.error(
            ["layers", len(spec.layers) - 1],
            "the last layer must be dense, with one unit for each of two or more classes",
        )
    classes = layers[-1]["output"][0]
    title = spec.title or spec.name
    return Network(
        spec.name, title, spec.batch, path, spec.input, classes, tuple(layers), spec.aliases
    )


class _Misfit(Exception):
    """A layer cannot take the shape that reaches it."""


class _Resolver:
    def __init__(self, file: YamlFile) -> None:
        self._file = file
        self._names: set[str] = set()

    def sequence(
        self, layers: written.Layers, shape: Shape, location: Location, prefix: str
    ) -> list[Node]:
        nodes: list[Node] = []
        for index, layer in enumerate(layers):
            name = prefix + (layer.name or f"{layer.type}{index + 1}")
            try:
                if name in self._names:
                    raise _Misfit("another layer has this name")
                self._names.add(name)
                node = self._node(layer, name, shape, [*location, index])
                following = layers[index + 1 : index + 2]
                if layer.type == "flatten" and [after.type for after in following] != ["dense"]:
                    raise _Misfit("a dense layer must follow it")
            except _Misfit as misfit:
                raise self._file.error([*location, index], f"layer '{name}': {misfit}") from None
            nodes.append({"name": name, "type": layer.type, "input": shape, **node})
            shape = node["output"]
        return nodes

    def _node(self, layer: written.Layer, name: str, shape: Shape, location: Location) -> Node:
        match layer:
            case written.Conv():
                node = _window(shape, layer.channels, layer.kernel, layer.stride, layer.padding)
                kernel = (layer.channels, shape[0], layer.kernel, layer.kernel)
                return node | _weighted(name, kernel, layer.activation)
            case written.MaxPool():
                if max(layer.padding) >= layer.kernel:
                    raise _Misfit("the padding must be smaller than the kernel")
                return _window(shape, shape[0], layer.kernel, layer.stride, layer.padding)
            case written.AveragePool():
                return _window(shape, shape[0], layer.kernel, layer.stride, (0, 0))
            case written.Flatten():
                if len(shape) == 1:
                    raise _Misfit("its input is flat already")
                return {"output": (math.prod(shape),)}
            case written.Dense():
                if len(shape) != 1:
                    raise _Misfit(f"it gets {_text(shape)}; put a flatten layer before it")
                kernel_2d = (layer.units, shape[0])
                return {"output": (layer.units,)} | _weighted(name, kernel_2d, layer.activation)
            case written.Concat():
                return self._concat(layer, name, shape, location)

    def _concat(self, layer: written.Concat, name: str, shape: Shape, location: Location) -> Node:
        branches = [
            self.sequence(branch, shape, [*location, "branches", index], f"{name}/{index + 1}/")
            for index, branch in enumerate(layer.branches)
        ]
        outputs = [branch[-1]["output"] for branch in branches]
        if len({output[1:] for output in outputs}) > 1:
            shapes = ", ".join(map(_text, outputs))
            raise _Misfit(f"its branches give {shapes}, which differ in more than channels")
        channels = sum(output[0] for output in outputs)
        return {"output": (channels, *outputs[0][1:]), "branches": branches}


def _window(shape: Shape, channels: int, kernel: int, stride: int, padding: Shape) -> Node:
    if len(shape) != 3:
        raise _Misfit(f"it needs channels x height x width, but gets {_text(shape)}")
    sides = [(side + sum(padding) - kernel) // stride + 1 for side in shape[1:]]
    if min(sides) < 1:
        raise _Misfit(f"its kernel of {kernel} does not fit its input of {_text(shape)}")
    return {"output": (channels, *sides), "kernel": kernel, "stride": stride, "padding": padding}


def _weighted(name: str, kernel: Shape, activation: written.Activation) -> Node:
    # He's scaling: a ReLU halves the mean square, and the weights before it make up for that.
    gain = 2 if activation == "relu" else 1
    deviation = math.sqrt(gain / math.prod(kernel[1:]))
    weights = [
        {"name": f"{name}.kernel", "shape": kernel, "deviation": deviation},
        {"name": f"{name}.bias", "shape": kernel[:1], "deviation": _BIAS_DEVIATION},
    ]
    return {"activation": activation, "weights": weights}


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))
