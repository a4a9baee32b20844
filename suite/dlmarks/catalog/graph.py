"""Resolving a network file: every shape, weight and count that the worker and reports need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from dlmarks.errors import DlmarksError, suggestion
from dlmarks.files import json_sha256

DEFAULT_TRAINING = Training()
SEED = 2017
# Raised whenever the worker's generator or sketch changes, which outdates every reference.
_SCHEME = 2
LLAMA_LAYERS = frozenset({"rms-norm", "rotary-attention", "swiglu"})
# These look at one token at a time, or at a cache of the tokens before it.
_DECODER_LAYERS = LLAMA_LAYERS | {"embedding", "residual", "dense", "layer-norm"}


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
    # Whether it is taken at another length than its file's.
    is_resized: bool = False
    # Whether it is to fill and read a cache of keys and values, which has a reference of its own.
    serves: bool = False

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

    @cached_property
    def layer_types(self) -> frozenset[str]:
        return frozenset(node["type"] for node in walk(self.layers))

    @property
    def is_decoder(self) -> bool:
        """Whether it is of Llama's family, and so can prefill and decode."""
        return {"embedding", "rotary-attention"} <= self.layer_types <= _DECODER_LAYERS

    def resolved(self, tokens: int | None, *, serves: bool = False) -> "Network":
        """The same layers for sequences of that length."""
        is_resized = tokens not in (None, self.tokens)
        if not (is_resized or serves):
            return self
        if (tokens, serves) not in self._variants:
            network = load_network(self.path, tokens) if is_resized else self
            self._variants[tokens, serves] = replace(network, is_resized=is_resized, serves=serves)
        return self._variants[tokens, serves]

    @cached_property
    def _variants(self) -> "dict[tuple[int | None, bool], Network]":
        return {}

    @property
    def reference_name(self) -> str:
        if not (self.is_resized or self.serves):
            return self.name
        return f"{self.name}@{self.tokens}{'-serving' if self.serves else ''}"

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
        if self.is_decoder:
            graph |= {"is_decoder": True, "serves": self.serves}
        return graph | {"training": self.training.model_dump()}


def walk(layers: Sequence[Node]) -> Iterator[Node]:
    for node in layers:
        yield node
        for branch in node.get("branches", ()):
            yield from walk(branch)


def load_network(path: Path, tokens: int | None = None) -> Network:
    """`tokens` takes the place of the length that the file gives its text."""
    file = YamlFile.read(path)
    spec = file.parse(NetworkFile, name=path.stem)
    if not tokens:
        return _network(path, file, spec)
    try:
        return _network(path, file, spec.model_copy(update={"input": (tokens,)}))
    except DlmarksError as error:
        raise DlmarksError(
            f"{spec.name} cannot take a sequence of {tokens:,} tokens", cause=error.seen
        ) from None


def _network(path: Path, file: YamlFile, spec: NetworkFile) -> Network:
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
    network = Network(
        spec.name, title, spec.batch, path, spec.input, classes, layers, spec.aliases, training
    )
    for weight in _weights(layers) if network.is_decoder else ():
        if len(weight["shape"]) == 2:
            weight["pooled"] = True
    return network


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
