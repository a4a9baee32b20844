"""A plan's layers: find or make their locks, and install those that are missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pydantic

from dlmarks.catalog.lock import LayerLock
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import at_least
from dlmarks.errors import DlmarksError
from dlmarks.files import link_or_copy, remove_tree, write_atomically
from dlmarks.home import Home, require_space
from dlmarks.images import packages
from dlmarks.images.layers import ConflictError, Holdings, unpack
from dlmarks.planning.plan import Plan
from dlmarks.processes import Output
from dlmarks.progress import Progress, count_of, first_of
from dlmarks.runtimes.runtime import Image, Launch, Layer, Runtime
from dlmarks.runtimes.seals import TREE_SEAL, is_tree_whole, seal_tree

# In DLMARKS_HOME and among a run's inputs alike.
_LOCKS = "layers"
_COMPILE_TIMEOUT_S = 1800


@dataclass(frozen=True)
class Locked:
    stack: Stack
    # Of the lock's file.
    name: str
    lock: LayerLock


@dataclass(frozen=True)
class Layers:
    home: Home
    # By a stack's name and the requirements. Those that it meets as it is have none.
    locked: Mapping[tuple[str, tuple[str, ...]], Locked]

    @classmethod
    def locked_for(
        cls, plan: Plan, home: Home, progress: Progress, *, afresh: bool = False
    ) -> "Layers":
        """A lock is made once, and then kept to unless `afresh`."""
        folders = [] if afresh else [*filter(None, [plan.kept_inputs]), home.root]
        keys, locked = _keys(plan), {}
        for key, stack in keys.items():
            if unmet := _unmet(stack, key[1]):
                held, lacking = unmet
                name = held.lock_name(lacking)
                lock = _stored(name, folders) or _resolved(held, lacking, home, progress)
                locked[key] = Locked(held.stack, name, lock)
        lost = {key: each.lock.conflict for key, each in locked.items() if each.lock.conflict}
        if plan.request.pip and lost.keys() == keys.keys() and not plan.is_fixed:
            raise ConflictError(
                "the packages cannot be added",
                cause="\n".join(dict.fromkeys(lost.values())),
                fix="correct or loosen the requirement, or choose another --stack",
            )
        for (name, _), conflict in lost.items():
            progress.notice(f"Warning: some cases cannot run in {name}: {conflict}")
        return cls(home, locked)

    @classmethod
    def lacking_for(cls, plan: Plan, home: Home) -> tuple[list[LayerLock], list[str]]:
        """Without resolving: the locks of the layers to install, and requirements with no lock."""
        folders = [*filter(None, [plan.kept_inputs]), home.root]
        locks: dict[Path, LayerLock] = {}
        unlocked: list[str] = []
        for (_, requirements), stack in _keys(plan).items():
            try:
                if not (unmet := _unmet(stack, requirements)):
                    continue
                lock = _stored(unmet[0].lock_name(unmet[1]), folders)
            except DlmarksError:  # a lock is missing or damaged, which a run mends or reports
                unlocked += requirements
                continue
            if not lock:
                unlocked += unmet[1]
            elif not ((folder := cls(home, {})._folder(lock)) / TREE_SEAL).exists():
                locks[folder] = lock
        return list(locks.values()), list(dict.fromkeys(unlocked))

    def lock_of(self, stack: Stack, requirements: tuple[str, ...]) -> LayerLock | None:
        found = self.locked.get((stack.name, requirements))
        return found.lock if found else None

    def layer_of(self, stack: Stack, requirements: tuple[str, ...]) -> Layer | None:
        lock = self.lock_of(stack, requirements)
        if lock and lock.conflict:
            raise ConflictError(lock.conflict)
        return Layer(self._folder(lock), lock) if lock and lock.packages else None

    @property
    def lock_paths(self) -> list[Path]:
        names = (each.name for each in self.locked.values() if not each.lock.conflict)
        return [self.home.root / _LOCKS / name for name in dict.fromkeys(names)]

    def keep_locks(self, folder: Path) -> None:
        """In a run's inputs, or in the DLMARKS_HOME of another machine."""
        for each in self.locked.values():
            if not (folder / _LOCKS / each.name).exists():
                write_atomically(folder / _LOCKS / each.name, each.lock.text())

    def copy_to(self, other: Home, progress: Progress) -> None:
        """All that another machine needs to install them. A layer is sealed to its own folder."""
        self.keep_locks(other.root)
        for each in self.locked.values():
            packages.fetch(each.lock, each.stack.name, self.home, progress)
            for package in each.lock.packages:
                source, target = (packages.cached_path(package, h) for h in (self.home, other))
                link_or_copy(source, target)

    def install(self, runtime: Runtime, images: Mapping[str, Image]) -> None:
        for each in (each for each in self.locked.values() if each.lock.packages):
            folder = self._folder(each.lock)
            if not is_tree_whole(folder):
                with self.home.exclusive(f"layer-{folder.name}", runtime.progress):
                    if not is_tree_whole(folder):
                        self._install(each.lock, runtime, images[each.stack.name])

    def _install(self, lock: LayerLock, runtime: Runtime, image: Image) -> None:
        folder, fix = self._folder(lock), "set DLMARKS_HOME to a folder on a larger disk"
        require_space(self.home.folder(), packages.installed_size(lock), "adding packages", fix)
        packages.fetch(lock, image.stack.name, self.home, runtime.progress)
        title = f"Adding {count_of(len(lock.packages), 'package')} to {image.stack.name}"
        with runtime.progress.task(title), self.home.scratch() as scratch:
            unpack(lock, draft := scratch / "layer", self.home)
            _compile(draft, lock, runtime, image)
            remove_tree(folder)
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)
            seal_tree(folder)

    def _folder(self, lock: LayerLock) -> Path:
        return self.home.root / "images" / "layers" / f"py{lock.python}-{lock.digest[:12]}"


def _keys(plan: Plan) -> dict[tuple[str, tuple[str, ...]], Stack]:
    return {(case.stack.name, plan.requirements_of(case)): case.stack for case in plan.cases}


def _unmet(stack: Stack, requirements: tuple[str, ...]) -> tuple[Holdings, list[str]] | None:
    if not requirements:
        return None
    held = Holdings.of(stack)
    lacking = [text for text in requirements if not held.meets(text)]
    return (held, lacking) if lacking else None


def _stored(name: str, folders: list[Path]) -> LayerLock | None:
    for path in (folder / _LOCKS / name for folder in folders):
        try:
            return LayerLock.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            continue
        except pydantic.ValidationError as error:
            cause, fix = error.errors()[0]["msg"], "remove it, to have the packages resolved afresh"
            raise DlmarksError(f"{path} is damaged", cause=cause, fix=fix) from error
    return None


def _resolved(held: Holdings, requirements: list[str], home: Home, progress: Progress) -> LayerLock:
    from dlmarks.images.layer_resolver import resolve_layer  # the solvers are slow to import

    with progress.task(f"Resolving {first_of(requirements)} against {held.stack.name}"):
        lock = resolve_layer(held, requirements, home)
    # Tomorrow's index may have a release that fits.
    if not lock.conflict:
        write_atomically(home.folder(_LOCKS) / held.lock_name(requirements), lock.text())
    return lock


def _compile(folder: Path, lock: LayerLock, runtime: Runtime, image: Image) -> None:
    """A layer is read-only, so without bytecode every process would compile it again.

    Some packages ship sources that are not meant to compile, so a failure says nothing.
    """
    mode = ["--invalidation-mode", "unchecked-hash"] if at_least(lock.python, "3.7") else []
    command = [runtime.python(image), "-W", "ignore", "-m", "compileall", "-qq", "-j", "4", *mode]
    with runtime.home.scratch() as scratch:
        launch = Launch([*command, "."], scratch, work=folder, timeout_s=_COMPILE_TIMEOUT_S)
        runtime.run(image, runtime.prepared(launch), Output())
