"""What a request and its study ask to be measured, before any device or stack is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from dlmarks.catalog.graph import Network, load_network
from dlmarks.catalog.lookup import find_network, locate, shipped
from dlmarks.catalog.model import Model, find_model, names_a_model
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.study import Quick, Study, Workload
from dlmarks.catalog.subject import Subject
from dlmarks.catalog.yaml_file import Location, YamlFile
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
    # Where they are not the study's.
    steps: tuple[str, ...] = ()
    lengths: tuple[int, ...] = ()


@dataclass(frozen=True)
class Subjects:
    sweeps: list[Sweep]
    # Those that are no networks.
    others: list[Subject]

    def of_type(self, wanted: type[Own]) -> list[Own]:
        return [subject for subject in self.others if isinstance(subject, wanted)]


def subjects_of(request: Request, study: Study, study_path: Path, quick: bool) -> Subjects:
    listed = _listed(study.workloads, study_path, "workloads")
    brief = _listed(study.quick.workloads, study_path, "quick", "workloads") if quick else []
    networks = distinct([network for network, _ in (*listed, *brief)], "networks")
    own: list[Subject] = [*networks, *other_subjects(study, study_path.parent, quick)]
    by_name = {subject.name: subject for subject in own}
    if twice := [subject.name for subject in own if by_name[subject.name] is not subject]:
        raise DlmarksError(f"{study_path} has two things named {twice[0]}", fix="rename one")
    left_out = {n.name for n in networks} - {n.name for n, _ in brief or listed}
    chosen = [_named(name, by_name) for name in dict.fromkeys(request.networks)]
    chosen = chosen or [subject for subject in own if subject.name not in left_out]
    if request.trust_remote_code:
        chosen = [replace(s, runs_remote_code=True) if isinstance(s, Model) else s for s in chosen]
    sweeps: list[Sweep] = []
    for network in distinct([s for s in chosen if isinstance(s, Network | Model)], "networks"):
        if entries := [entry for each, entry in brief if each.name == network.name]:
            sweeps += _sweeps(network, entries, request, study, None)
        else:
            entries = [entry for each, entry in listed if each.name == network.name]
            sweeps += _sweeps(network, entries, request, study, study.quick if quick else None)
    return Subjects(sweeps, [s for s in chosen if not isinstance(s, Network | Model)])


def _sweeps(
    network: Network | Model,
    entries: Sequence[Workload],
    request: Request,
    study: Study,
    quick: Quick | None,
) -> Iterator[Sweep]:
    """One for all the entries that have the same steps and lengths."""
    is_decoder = isinstance(network, Network) and network.is_decoder
    lengths = request.sweeps.get("sequence") or (quick.sequence if quick and is_decoder else ())
    forced = request.batches or (quick.batch if quick else ())
    asked = request.sweeps.get("step", ())
    named = {step for entry in entries for step in entry.step or study.step}
    groups: dict[tuple[tuple[str, ...], tuple[int, ...]], list[int]] = {}
    for entry in entries or [Workload(network=network.name)]:
        own = entry.step or study.step
        # --step picks among the entries. A step that none of them has is given to all.
        if steps := tuple(step for step in asked or own if step in own or step not in named):
            batches = groups.setdefault((steps, lengths or entry.sequence), [])
            batches += forced or entry.batches or [network.batch]
    for settings, batches in groups.items():
        yield Sweep(network, tuple(dict.fromkeys(batches)), next(iter(entries), None), *settings)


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


def _listed(
    workloads: Sequence[Workload], study_path: Path, *location: str
) -> list[tuple[Network | Model, Workload]]:
    def found(name: str, index: int) -> Network | Model:
        try:
            if names_a_model(name):
                return find_model(name, study_path.parent)
            path = locate("network", name, study_path.parent)
        except DlmarksError as error:
            where: Location = (*location, index, "network")
            raise YamlFile.read(study_path).error(where, error.seen, error.fix) from None
        return load_network(path)

    return [(found(entry.network, index), entry) for index, entry in enumerate(workloads)]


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
