"""Turning written layers into the worker's tree of nodes: names, repeats, branches and ties."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dlmarks.catalog import layers as written
from dlmarks.catalog.shapes import Misfit, Node, Shape, resolve_simple, shape_text
from dlmarks.catalog.yaml_file import Location, YamlFile

MAX_LAYERS = 10_000
# Untamed, a deep batch-norm network magnifies rounding until it looks like a fault.
_TAMED_KERNEL = 0.05
_TAMED_LAST_GAIN = 0.1


class _Placed(NamedTuple):
    layer: written.Simple | written.Concat | written.Residual
    name: str
    location: Location


class Resolver:
    def __init__(self, file: YamlFile) -> None:
        self._file = file
        self._names: set[str] = set()
        self._table: Node | None = None

    def sequence(
        self, layers: Sequence[written.Layer], shape: Shape, location: Location, prefix: str = ""
    ) -> list[Node]:
        nodes: list[Node] = []
        placed = self._expanded(layers, location, prefix)
        current, is_unordered = next(placed, None), False
        while current:
            layer, name, where = current
            try:
                self._claim(name)
                node = self._node(current, shape, is_first=not (prefix or nodes))
                current = next(placed, None)
                # Frameworks flatten in different orders, which only a dense kernel makes up for.
                is_unordered = layer.type == "flatten" or (is_unordered and layer.type == "dropout")
                if is_unordered and not (current and current.layer.type in ("dense", "dropout")):
                    raise Misfit("a dense layer must follow it, with at most dropout between")
            except Misfit as misfit:
                raise self._file.error(where, f"layer '{name}': {misfit}") from None
            nodes.append({"name": name, "type": layer.type, "input": shape, **node})
            shape = node["output"]
        for before, node in pairwise(nodes):
            if (before["type"], node["type"]) == ("conv", "batch-norm"):
                _tame(before, node)
        return nodes

    def _expanded(
        self, layers: Sequence[written.Layer], location: Location, prefix: str
    ) -> Iterator[_Placed]:
        for index, layer in enumerate(layers):
            name, where = prefix + (layer.name or f"{layer.type}{index + 1}"), [*location, index]
            if not isinstance(layer, written.Repeat):
                yield _Placed(layer, name, where)
                continue
            for turn in range(1, layer.times + 1):
                yield from self._expanded(layer.layers, [*where, "layers"], f"{name}/{turn}/")

    def _claim(self, name: str) -> None:
        if name in self._names:
            raise Misfit("another layer has this name")
        if len(self._names) == MAX_LAYERS:
            raise Misfit(f"the network has more than {MAX_LAYERS:,} layers")
        self._names.add(name)

    def _node(self, placed: _Placed, shape: Shape, is_first: bool) -> Node:
        layer, name, location = placed
        if isinstance(layer, written.Concat):
            return self._concat(layer, name, shape, location)
        if isinstance(layer, written.Residual):
            return self._residual(layer, name, shape, location)
        if isinstance(layer, written.Embedding) and not is_first:
            raise Misfit("an embedding must be the first layer")
        node = resolve_simple(layer, name, shape)
        if isinstance(layer, written.Embedding):
            self._table = node["weights"][0]
        if isinstance(layer, written.Dense) and layer.tied:
            return self._tied(node)
        return node

    def _tied(self, node: Node) -> Node:
        kernel, *bias = node["weights"]
        if not self._table:
            raise Misfit("it is tied, but the network has no embedding")
        if kernel["shape"] != self._table["shape"]:
            raise Misfit(
                f"its kernel is {shape_text(kernel['shape'])}, but the embedding that it is tied "
                f"to is {shape_text(self._table['shape'])}"
            )
        # The table takes a kernel's scale, which keeps the logits near one.
        self._table["deviation"] = kernel["deviation"]
        return node | {"weights": bias, "tied": self._table["name"]}

    def _concat(self, layer: written.Concat, name: str, shape: Shape, location: Location) -> Node:
        branches = [
            self.sequence(branch, shape, [*location, "branches", index], f"{name}/{index + 1}/")
            for index, branch in enumerate(layer.branches)
        ]
        outputs = [branch[-1]["output"] for branch in branches]
        shapes = ", ".join(map(shape_text, outputs))
        if any(len(output) == 2 for output in outputs):
            raise Misfit(f"its branches give {shapes}, and sequences cannot be joined")
        if len({output[1:] for output in outputs}) > 1:
            raise Misfit(f"its branches give {shapes}, which differ in more than channels")
        channels = sum(output[0] for output in outputs)
        return {"output": (channels, *outputs[0][1:]), "branches": branches}

    def _residual(
        self, layer: written.Residual, name: str, shape: Shape, location: Location
    ) -> Node:
        body = self.sequence(layer.layers, shape, [*location, "layers"], f"{name}/")
        shortcut = self.sequence(
            layer.shortcut, shape, [*location, "shortcut"], f"{name}/shortcut/"
        )
        output, beside = body[-1]["output"], shortcut[-1]["output"] if shortcut else shape
        if output != beside:
            raise Misfit(
                f"its layers give {shape_text(output)}, but its shortcut gives {shape_text(beside)}"
            )
        if body[-1]["type"] == "batch-norm":
            _scale(body[-1]["weights"][0], _TAMED_LAST_GAIN)
        return {"output": output, "branches": [body, shortcut], "activation": layer.activation}


def _tame(conv: Node, norm: Node) -> None:
    """Shrinks the convolution's output, and the stored statistics with it."""
    for weight in conv["weights"]:
        _scale(weight, _TAMED_KERNEL)
    # Its input has usually been through a ReLU.
    conv["weights"][0]["deviation"] *= math.sqrt(2)
    mean, variance = norm["statistics"]
    _scale(mean, _TAMED_KERNEL)
    _scale(variance, _TAMED_KERNEL**2)


def _scale(weight: Node, factor: float) -> None:
    for key in ("deviation", "mean"):
        if key in weight:
            weight[key] *= factor
