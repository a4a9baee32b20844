"""What a plan still needs to have fetched and built. Finding that out changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dlmarks.catalog.graph import Network
from dlmarks.catalog.lock import LayerLock, Lock, load_lock
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.images.packages import installed_size, missing_packages
from dlmarks.planning.plan import Plan
from dlmarks.progress import first_of
from dlmarks.provisioning import datasets
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.provisioning.layers import Layers
from dlmarks.provisioning.reference_maker import pytorch_stack
from dlmarks.provisioning.references import find_reference

# Debian's, whether from a registry or from its packages.
_BASE_DOWNLOAD_BYTES, _BASE_BYTES = 40_000_000, 150_000_000


@dataclass
class Needs:
    download_bytes: int = 0
    # The downloads, which are kept, and all that is unpacked from them.
    disk_bytes: int = 0
    # Each is fetched by a process of its own.
    wheels: int = 0
    # Of the images and layers alone.
    installed_bytes: int = 0
    images: int = 0
    references: list[Network] = field(default_factory=list)
    # In words, what has no known size.
    unknown: list[str] = field(default_factory=list)


def needs_of(plan: Plan, store: ImageStore, machine: Machine) -> Needs:
    home = store.runtime.home
    needs = Needs(references=[graph for graph in plan.graphs if not find_reference(graph, home)])
    stacks = {stack.name: stack for stack in plan.stacks}
    if needs.references and not plan.request.python:
        stack = pytorch_stack(needs.references[0], plan, store, machine)
        stacks[stack.name] = stack
    locks = _locks_to_build(list(stacks.values()), store, needs)
    needs.images = len(locks)
    if locks and store.lacks_base:
        needs.download_bytes += _BASE_DOWNLOAD_BYTES
        needs.disk_bytes += _BASE_BYTES
    layers, unlocked = Layers.lacking_for(plan, home)
    if unlocked:
        needs.unknown.append(f"the added packages ({first_of(unlocked)})")

    everything: list[Lock | LayerLock] = [*locks, *layers]
    packages = missing_packages(everything, home)
    needs.wheels = sum(not package.subdir for package in packages)
    needs.installed_bytes = sum(map(installed_size, everything))
    needs.download_bytes += (fetched := sum(package.size for package in packages))
    needs.disk_bytes += fetched + needs.installed_bytes
    for dataset in (each for each in plan.datasets if not datasets.seems_whole(each, home)):
        needs.download_bytes += datasets.download_size(dataset, plan.request.data)
        needs.disk_bytes += sum(file.bytes for file in dataset.files)
    return needs


def _locks_to_build(stacks: Sequence[Stack], store: ImageStore, needs: Needs) -> list[Lock]:
    locks = []
    for stack in stacks:
        if stack.image and not (stack.survey or stack.image.startswith("/")):
            needs.unknown.append(f"any pull of {stack.image}")
        elif stack.is_locked:
            try:
                locks += [] if store.is_built(stack) else [load_lock(stack)]
            except DlmarksError:  # a run makes the lock, or says what is wrong with it
                needs.unknown.append(f"the stack {stack.name}, which has no current lock")
    return locks
