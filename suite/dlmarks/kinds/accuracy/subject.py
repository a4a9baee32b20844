"""One training: a network, a data set and a schedule that fit each other."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from dlmarks.catalog.dataset import Dataset, load_dataset
from dlmarks.catalog.graph import Network, load_network, walk
from dlmarks.catalog.lookup import locate
from dlmarks.catalog.model import names_a_model
from dlmarks.catalog.shapes import shape_text
from dlmarks.catalog.subject import Facts, Subject
from dlmarks.catalog.training import Target, TrainingEntry
from dlmarks.errors import DlmarksError, suggestion
from dlmarks.files import json_sha256
from dlmarks.kinds.script.subject import KEPT_IN


@dataclass(frozen=True)
class Training(Subject):
    entry: TrainingEntry
    network: Network
    data: Dataset
    data_path: Path
    # That of its study.
    folder: Path
    is_quick: bool

    @property
    def name(self) -> str:
        return self.entry.name or self.network.name

    @property
    def title(self) -> str:
        return self.entry.name or self.network.title

    @property
    def facts(self) -> Facts:
        return self.network.facts

    @property
    def runs(self) -> Subject:
        return self.network

    @property
    def dataset(self) -> Dataset:
        return self.data

    @property
    def target(self) -> Target:
        return (self.is_quick and self.entry.quick.target) or self.entry.target

    def fingerprint(self) -> str:
        schedule = self.entry.model_dump(exclude={"network", "dataset"})
        return json_sha256([self.network.fingerprint(), self.data.fingerprint(), schedule])

    def files(self) -> dict[str, Path]:
        """Those beside the study are also kept where `reproduce` looks for a study's files."""
        kept = {
            f"networks/{self.name}.yaml": self.network.path,
            f"datasets/{self.data.name}.yaml": self.data_path,
        }
        own = (path for path in kept.values() if path.is_relative_to(self.folder))
        return kept | {f"{KEPT_IN}/{path.relative_to(self.folder)}": path for path in own}

    def steps_per_epoch(self, batch: int) -> int:
        """Samples that do not fill a last batch are left out."""
        rows = (self.data.train.samples - self.entry.leave_out) // batch
        tokens = self.network.tokens
        if tokens and self.data.test.samples // batch <= tokens:
            rows = 0
        steps = (rows - 1) // tokens if tokens else rows
        if steps < 1:
            raise DlmarksError(
                f"{self.data.name} is too small for one batch of {batch} in {self.name}",
                fix="lower --batch",
            )
        return min(steps, self.entry.quick.steps) if self.is_quick else steps

    def rates(self) -> list[float]:
        """The learning rate of each epoch."""
        entry = self.entry
        first = self.network.training.optimiser.rate if entry.rate is None else entry.rate
        return [
            first * entry.decay.factor ** max(epoch + 1 - entry.decay.after_epochs, 0)
            for epoch in range(1 if self.is_quick else entry.epochs)
        ]

    def spreads(self) -> dict[str, dict[str, float]]:
        """Of the initial weights that the study sets, by their full names."""
        names = [w["name"] for node in walk(self.network.layers) for w in node.get("weights", ())]
        spreads: dict[str, dict[str, float]] = {}
        for pattern, spread in self.entry.weights.items():
            matches = [name for name in names if fnmatchcase(name, pattern)]
            if not matches:
                raise DlmarksError(
                    f"the training {self.name} has no weight named '{pattern}'",
                    fix=suggestion(pattern, names),
                )
            spreads |= dict.fromkeys(matches, spread.model_dump())
        return spreads


def training_of(entry: TrainingEntry, folder: Path, quick: bool) -> Training:
    if names_a_model(entry.network):
        raise DlmarksError(
            f"a training takes a network file, and {entry.network} is a model",
            fix="to feed a model with real images, use --image-folder",
        )
    network = load_network(locate("network", entry.network, folder))
    path = locate("data set", entry.dataset, folder)
    training = Training(entry, network, load_dataset(path), path, folder.resolve(), quick)
    if misfit := _misfit(entry, network, training.data):
        raise DlmarksError(f"{network.name} cannot train on {training.data.name}: {misfit}")
    training.spreads()
    return training


def _misfit(entry: TrainingEntry, network: Network, data: Dataset) -> str | None:
    graph, targets = network.graph(), filter(None, [entry.target, entry.quick.target])
    if min(network.classes, graph.get("vocabulary", network.classes)) < data.classes:
        return f"it knows fewer than the data's {data.classes:,} classes"
    if any(bool(target.perplexity) != data.is_text for target in targets):
        return "a text's target is a perplexity, and that of images an accuracy"
    if not data.sample:
        if tuple(graph.get("labels", ())) != (network.tokens,):
            return "it does not predict a word for each word of its input"
        if entry.tests_per_epoch > 1:
            return "a test would clear the state that it carries, so `tests_per_epoch` must be 1"
        return None
    has_room = len(network.input) == 3 and all(
        side <= whole for side, whole in zip(network.input, data.sample, strict=True)
    )
    if not has_room or network.input[0] != data.sample[0] or "labels" in graph:
        shapes = shape_text(network.input), shape_text(data.sample)
        return "it needs one class for inputs of {}, and the images are {}".format(*shapes)
    return None
