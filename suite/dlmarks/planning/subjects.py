"""What a request and its study ask to be measured, before any device or stack is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from dlmarks.catalog.graph import Network, load_network
from dlmarks.catalog.lookup import find_network, locate, shipped
from dlmarks.catalog.model import Model, find_model, names_a_model
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.study import Study, Workload
from dlmarks.catalog.subject import Subject
from dlmarks.catalog.yaml_file import YamlFile
from dlmarks.errors import DlmarksError, unknown_name
from dlmarks.kind import KINDS, part_of
from dlmarks.planning.request import Request

Named = TypeVar("Named", Stack, Network | Model)
Own = TypeVar("Own", bound=Subject)


@dataclass(frozen=True)
class Sweep:
    """A network and its batches."""

    network: Network | Model
    batches: tuple[int, ...]
    # Its entry in the study, if it has one.
    workload: Workload | None


@dataclass(frozen=True)
class Subjects:
    sweeps: list[Sweep]
    # Those that are no networks.
    others: list[Subject]

    def of_type(self, wanted: type[Own]) -> list[Own]:
        return [subject for subject in self.others if isinstance(subject, wanted)]


def subjects_of(request: Request, study: Study, study_path: Path, quick: bool) -> Subjects:
    listed = [_listed_network(study, index, study_path) for index in range(len(study.workloads))]
    own: list[Subject] = [
        *distinct(listed, "networks"),
        *other_subjects(study, study_path.parent, quick),
    ]
    by_name = {subject.name: subject for subject in own}
    if twice := [subject.name for subject in own if by_name[subject.name] is not subject]:
        raise DlmarksError(f"{study_path} has two things named {twice[0]}", fix="rename one")
    chosen = [_named(name, by_name) for name in dict.fromkeys(request.networks)] or own
    forced = request.batches or (study.quick.batch if quick else ())
    sweeps = []
    if request.trust_remote_code:
        chosen = [replace(s, runs_remote_code=True) if isinstance(s, Model) else s for s in chosen]
    for network in distinct([s for s in chosen if isinstance(s, Network | Model)], "networks"):
        entries = [
            w for n, w in zip(listed, study.workloads, strict=True) if n.name == network.name
        ]
        batches = [batch for entry in entries for batch in entry.batches or [network.batch]]
        unique = tuple(dict.fromkeys(forced or batches or [network.batch]))
        sweeps.append(Sweep(network, unique, entries[0] if entries else None))
    return Subjects(sweeps, [s for s in chosen if not isinstance(s, Network | Model)])


def other_subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    """Those that the study itself defines. `folder` holds any files that they name."""
    return [s for task in KINDS for s in part_of(task, "planning").subjects(study, folder, quick)]


def _named(name: str, own: dict[str, Subject]) -> Subject:
    if name in own:
        return own[name]
    if names_a_model(name):
        return find_model(name)
    if Path(name).name == name and not Path(name).suffix and name.lower() not in shipped("network"):
        raise unknown_name("network", name, [*own, *shipped("network")])
    return find_network(name)


def _listed_network(study: Study, index: int, study_path: Path) -> Network | Model:
    name = study.workloads[index].network
    try:
        if names_a_model(name):
            return find_model(name, study_path.parent)
        path = locate("network", name, study_path.parent)
    except DlmarksError as error:
        location = ("workloads", index, "network")
        raise YamlFile.read(study_path).error(location, error.seen, error.fix) from None
    return load_network(path)


def distinct(items: Sequence[Named], kind: str) -> list[Named]:
    """Drops repeats. Results are filed by name, so two different things may not share one."""
    by_name: dict[str, Named] = {}
    for item in items:
        first = by_name.setdefault(item.name, item)
        if first is not item and first != item and first.path != item.path:
            raise DlmarksError(
                f"two {kind} are named {item.name}: {first.path} and {item.path}",
                fix="rename one" if isinstance(item, Model) else "give one of them another `name:`",
            )
    return list(by_name.values())
