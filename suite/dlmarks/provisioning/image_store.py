"""One runtime's images: find those that are built, build those that are missing."""

import time
from collections.abc import Sequence
from functools import cached_property

from dlmarks.catalog.lock import load_lock
from dlmarks.catalog.platforms import processor_of, this_platform
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.home import require_space
from dlmarks.images import packages
from dlmarks.images.base import Base, BaseUnavailableError, base_archive
from dlmarks.images.recipe import Recipe, render, write_recipe
from dlmarks.processes import Output
from dlmarks.progress import count_of, format_duration
from dlmarks.runtimes.runtime import Image, Runtime
from dlmarks.storage import is_in_memory

_LARGER_DISK = "set DLMARKS_HOME to a folder on a larger disk, such as your scratch space"


class ImageStore:
    def __init__(self, runtime: Runtime, engine: str, bases: Sequence[Base]) -> None:
        self.runtime = runtime
        self.engine = engine
        self._bases = bases
        self._home = runtime.home
        self._progress = runtime.progress

    def find(self, stack: Stack) -> Image | None:
        if stack.image:
            return self.runtime.adopt(stack, stack.image)
        bases = self._bases if self.runtime.is_container else [None]
        return next(filter(None, (self.runtime.find(render(stack, base)) for base in bases)), None)

    def is_built(self, stack: Stack) -> bool:
        return bool(stack.image) or self.find(stack) is not None

    def ensure(self, stacks: Sequence[Stack]) -> dict[str, Image]:
        self._home.sweep_scratch()
        self.runtime.sweep()
        for name in self._home.abandoned(f"{self.runtime.name}-"):
            self.runtime.discard_unfinished(name)
        if missing := [stack for stack in stacks if not self.is_built(stack)]:
            self._build_all(missing)
        return {stack.name: image for stack in stacks if (image := self.find(stack))}

    def _build_all(self, stacks: Sequence[Stack]) -> None:
        for stack in stacks:
            if stack.platform != this_platform():
                raise DlmarksError(
                    f"{stack.name} is for {processor_of(stack.platform)}, and this machine is "
                    f"{processor_of(this_platform())}",
                    fix="build on a node of the same kind as the one that will run it, or name "
                    "an environment that has the frameworks with --python",
                )
        self.runtime.check_building()
        self._require_space(stacks)
        recipes = [render(stack, self._base) for stack in stacks]
        for recipe in recipes:
            packages.fetch(recipe.lock, recipe.stack.name, self._home, self._progress)
        sizes = [packages.installed_size(recipe.lock) for recipe in recipes]
        title = f"Building {count_of(len(recipes), 'image')} for the {self.runtime.name} runtime"
        with self._progress.task(title, sum(sizes)) as task:
            for recipe, size in zip(recipes, sizes, strict=True):
                task.describe(f"Building {recipe.stack.name}")
                started = time.monotonic()
                name = f"{self.runtime.name}-{recipe.name}"
                with self._home.exclusive(name, self._progress), self._home.unfinished(name):
                    if self.runtime.find(recipe):
                        task.drop(size)
                        continue
                    self._build(recipe)
                task.advance(size)
                took = format_duration(time.monotonic() - started)
                self._progress.finished_step(task, f"  {recipe.stack.name} built in {took}")

    def _build(self, recipe: Recipe) -> None:
        with self._home.scratch() as scratch:
            folder = scratch / "recipe"
            write_recipe(recipe, folder, self._home, self._progress)
            packages.place_packages(recipe.lock, self._home, folder)
            output = Output()
            if not self.runtime.build(recipe, folder, output):
                log = self._home.log(f"build-{self.runtime.name}-{recipe.name}")
                raise output.failure(f"building {recipe.stack.name} failed", log)
        if self.runtime.storage and (image := self.runtime.find(recipe)):
            # An engine's storage may be shared, so `dlmarks clean` must know which images are ours.
            note = f"{image.reference} {packages.installed_size(recipe.lock)}\n"
            write_atomically(self._home.root / "images" / self.runtime.name / recipe.name, note)

    def _require_space(self, stacks: Sequence[Stack]) -> None:
        locks = [load_lock(stack) for stack in stacks]
        download = sum(package.size for package in packages.missing_packages(locks, self._home))
        sizes = [packages.installed_size(lock) for lock in locks]
        copies = self.runtime.copies_in_home
        in_home = min(copies, 1) * sum(sizes) + max(copies - 1, 0) * max(sizes)
        require_space(self._home.folder(), int(download + in_home), "building", _LARGER_DISK)
        if is_in_memory(self._home.root):
            self._progress.notice(
                f"Warning: {self._home.root} is in memory (tmpfs), so images take RAM from the "
                f"cases; {_LARGER_DISK}."
            )
        self.runtime.require_storage(sum(sizes) + 2 * max(sizes))

    @cached_property
    def _base(self) -> Base | None:
        """The first base that can be had."""
        if not self.runtime.is_container:
            return None
        *preferred, last = self._bases
        for base in preferred:
            try:
                return self._obtained(base)
            except BaseUnavailableError as error:
                self._progress.notice(f"{error.seen}, so the base is made from Debian's packages.")
        return self._obtained(last)

    def _obtained(self, base: Base) -> Base:
        if base.reference:
            with self._progress.task(f"Getting the base image {base.reference}"):
                self.runtime.pull(base.reference)
        else:
            base_archive(base, self._home, self._progress)
        return base


class ExistingEnvironment(ImageStore):
    """With --python there is nothing to build: every stack is that one Python."""

    def __init__(self, runtime: Runtime, engine: str, python: str) -> None:
        super().__init__(runtime, engine, bases=())
        self._python = python

    def find(self, stack: Stack) -> Image:
        return Image(stack, self._python)
