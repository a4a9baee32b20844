"""One runtime's images: find those that are built, build those that are missing."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from dlmarks.catalog.lock import load_lock
from dlmarks.catalog.platforms import processor_of, this_platform
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256
from dlmarks.home import require_space
from dlmarks.images import packages
from dlmarks.images.base import (
    BOOTSTRAP,
    Base,
    BaseUnavailableError,
    base_archive,
    bootstrapped_path,
)
from dlmarks.images.recipe import Recipe, place_recipe, render
from dlmarks.processes import Output
from dlmarks.progress import count_of, format_bytes, format_duration
from dlmarks.runtimes.runtime import Image, Runtime
from dlmarks.storage import is_in_memory, is_shared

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
            return _as_surveyed(self.runtime.adopt(stack, stack.image))
        if not self.runtime.is_container:
            return self.runtime.find(render(stack, None))
        for base in self._bases:
            if image := self.runtime.find(render(stack, base)):
                return image
            # An image that was built from a tag will do, if the tag then stood for this digest.
            image = self.runtime.find(render(stack, base.tagged)) if base.tagged else None
            if image and image.base_digest == base.digest:
                return image
        return None

    def is_built(self, stack: Stack) -> bool:
        return bool(stack.image) or self.find(stack) is not None

    @property
    def lacks_base(self) -> bool:
        """Whether a build may have to fetch one. Only an engine knows what it has pulled."""
        is_made = BOOTSTRAP in self._bases and bootstrapped_path(self._home).exists()
        return self.runtime.is_container and not (is_made or self._bases[0].archive)

    def ensure(self, stacks: Sequence[Stack]) -> dict[str, Image]:
        self._home.sweep_scratch()
        self.runtime.sweep()
        for name in self._home.abandoned(f"{self.runtime.name}-"):
            self.runtime.discard_unfinished(name)
        if missing := [stack for stack in stacks if not self.is_built(stack)]:
            self._build_all(missing)
        return {stack.name: image for stack in stacks if (image := self.find(stack))}

    def recipe_of(self, stack: Stack) -> Recipe:
        """On the first base that can be had, which is obtained for that."""
        return render(stack, self._base)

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
        recipes = list(map(self.recipe_of, stacks))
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
            place_recipe(recipe, scratch / "in", self._home, self._progress)
            output = Output()
            if not self.runtime.build(recipe, scratch, output):
                log = self._home.log(f"build-{self.runtime.name}-{recipe.name}")
                raise output.failure(f"building {recipe.stack.name} failed", log)

    def _require_space(self, stacks: Sequence[Stack]) -> None:
        locks = [load_lock(stack) for stack in stacks]
        download = sum(package.size for package in packages.missing_packages(locks, self._home))
        sizes = [packages.installed_size(lock) for lock in locks]
        copies = self.runtime.copies_in_home
        in_home = min(copies, 1) * sum(sizes) + max(copies - 1, 0) * max(sizes)
        counts = [packages.installed_files(lock) for lock in locks]
        # Docker and Podman unpack in their own storage, and the others in DLMARKS_HOME.
        files = 0 if self.runtime.storage else sum(counts)
        require_space(self._home.folder(), int(download + in_home), "building", _LARGER_DISK, files)
        if is_shared(self._home.root):
            self._progress.notice(
                f"Building takes up to {format_bytes(download + in_home)} and {files:,} files in "
                f"{self._home.root}. dlmarks cannot see whether your quota there allows that."
            )
        if is_in_memory(self._home.root):
            self._progress.notice(
                f"Warning: {self._home.root} is in memory (tmpfs), so images take RAM from the "
                f"cases; {_LARGER_DISK}."
            )
        self.runtime.require_storage(sum(sizes) + max(sizes))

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
        if not base.reference:
            digest = f"sha256:{file_sha256(base_archive(base, self._home, self._progress))}"
            return replace(base, digest=digest)
        with self._progress.task(f"Getting the base image {base.source}"):
            pulled = self.runtime.pull(base.source)
        return replace(base, digest=base.digest or pulled)


def _as_surveyed(image: Image) -> Image:
    """A tag can move, and a file be replaced, before a job starts or a run is repeated."""
    survey = image.stack.survey
    if survey and survey.id != image.id:
        raise DlmarksError(
            f"{survey.reference} is no longer the image that the run was planned for",
            cause=f"its id was {survey.id}, and is now {image.id}",
            fix="put the old image back, or start a new run and set it beside this one with "
            "`dlmarks compare`",
        )
    return image


class ExistingEnvironment(ImageStore):
    """With --python there is nothing to build: every stack is that one Python."""

    def __init__(self, runtime: Runtime, engine: str, python: str) -> None:
        super().__init__(runtime, engine, bases=())
        self._python = python

    def find(self, stack: Stack) -> Image:
        return Image(stack, self._python)
