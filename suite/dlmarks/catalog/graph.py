"""Resolving a network file: every shape, weight and count that the worker and reports need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from dlmarks.catalog.limits import MOST_PARAMETERS, MOST_VALUES
from dlmarks.catalog.network import NetworkFile, Training
from dlmarks.catalog.resolver import Resolver
from dlmarks.catalog.shapes import Node, Shape, macs_of
from dlmarks.catalog.subject import Facts, Subject
from dlmarks.catalog.yaml_file import YamlFile
from dlmarks.errors import suggestion
from dlmarks.files import json_sha256

DEFAULT_TRAINING = Training()
SEED = 2017
# Raised whenever the worker's generator or sketch changes, which outdates every reference.
_SCHEME = 2


@dataclass(frozen=True)
class Network(Subject):
    name: str
    title: str
    batch: int
    path: Path
    input: Shape
    classes: int
    layers: tuple[Node, ...]
    aliases: tuple[str, ...] = ()
    # Its `l2` names each weight in full.
    training: Training = DEFAULT_TRAINING

    @cached_property
    def parameters(self) -> int:
        return sum(math.prod(weight["shape"]) for weight in _weights(self.layers))

    @cached_property
    def macs(self) -> int:
        """Forward multiply-accumulates per sample."""
        return sum(map(macs_of, walk(self.layers)))

    @property
    def tokens(self) -> int | None:
        """Tokens per sample; None unless the input is text."""
        return self.input[0] if self.layers[0]["type"] == "embedding" else None

    @property
    def facts(self) -> Facts:
        return Facts(self.parameters, self.macs, self.tokens)

    @property
    def own_file(self) -> Path:
        return self.path

    def files(self) -> dict[str, Path]:
        return {f"networks/{self.name}.yaml": self.path}

    def fingerprint(self) -> str:
        return json_sha256([_SCHEME, SEED, self.graph()])

    def graph(self) -> dict[str, Any]:
        graph = {"input": self.input, "classes": self.classes, "layers": self.layers}
        if self.tokens:
            graph["vocabulary"] = self.layers[0]["weights"][0]["shape"][0]
        if labelled_tokens := self.layers[-1]["output"][:-1]:
            graph["labels"] = labelled_tokens
        return graph | {"training": self.training.model_dump()}


def walk(layers: Sequence[Node]) -> Iterator[Node]:
    for node in layers:
        yield node
        for branch in node.get("branches", ()):
            yield from walk(branch)


def load_network(path: Path) -> Network:
    file = YamlFile.read(path)
    spec = file.parse(NetworkFile, name=path.stem)
    if len(spec.input) not in (1, 3):
        raise file.error(["input"], "input: give [channels, height, width], [features] or [tokens]")
    layers = tuple(Resolver(file).sequence(spec.layers, spec.input, ["layers"]))
    classes = layers[-1]["output"][-1]
    if layers[-1]["type"] != "dense" or classes < 2:
        raise file.error(
            ["layers", len(spec.layers) - 1],
            "the last layer must be dense, with one unit for each of two or more classes",
        )
    _require_limits(file, layers)
    training = spec.training.model_copy(update={"l2": _l2_factors(file, spec.training, layers)})
    title = spec.title or spec.name
    return Network(
        spec.name, title, spec.batch, path, spec.input, classes, layers, spec.aliases, training
    )


def _require_limits(file: YamlFile, layers: Sequence[Node]) -> None:
    if sum(math.prod(weight["shape"]) for weight in _weights(layers)) > MOST_PARAMETERS:
        raise file.error(["layers"], f"a network can have at most {MOST_PARAMETERS:,} parameters")
    for node in walk(layers):
        if max(math.prod(node["input"]), math.prod(node["output"])) > MOST_VALUES:
            problem = f"layer '{node['name']}': a sample can have at most {MOST_VALUES:,} values"
            raise file.error(["layers"], problem)


def _weights(layers: Sequence[Node]) -> Iterator[Node]:
    return (weight for node in walk(layers) for weight in node.get("weights", ()))


def _l2_factors(file: YamlFile, training: Training, layers: Sequence[Node]) -> dict[str, float]:
    names = [weight["name"] for weight in _weights(layers)]
    factors: dict[str, float] = {}
    for pattern, factor in training.l2.items():
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            problem = f"l2: no weight is named '{pattern}'"
            raise file.error(["training", "l2", pattern], problem, suggestion(pattern, names))
        factors |= dict.fromkeys(matches, factor)
    return factors
