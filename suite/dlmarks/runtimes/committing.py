"""How Docker and Podman build: one container of the base installs the stack, and is committed.

That gives the Dockerfile's image with one copy of the stack, where `docker build` makes three.
"""

import uuid
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from dlmarks.files import write_atomically
from dlmarks.home import SCRATCH_LOCK
from dlmarks.images.packages import installed_size
from dlmarks.images.recipe import BASE_LABEL, DIGEST_LABEL, Recipe, docker_settings
from dlmarks.images.registry import repository_of
from dlmarks.processes import Output
from dlmarks.runtimes.runtime import IN_FOLDER, OWNER_LABEL, SCRATCH_LABEL, Image, Mount, Runtime

# A container outlives a killed dlmarks, so it waits for the lock that dlmarks holds, and then ends.
_LIFELINE = f"{{ flock --shared {IN_FOLDER}/{SCRATCH_LOCK} true && kill -9 0; }} 2>/dev/null &"


class CommittingRuntime(Runtime):
    # What the names of its images start with.
    namespace: ClassVar[str]

    def find(self, recipe: Recipe) -> Image | None:
        image_id, labels = self._inspect(self._tag(recipe)) or (None, {})
        if labels.get(DIGEST_LABEL) != recipe.digest:
            return None
        base_digest = labels.get(BASE_LABEL) or None
        return Image(recipe.stack, self._tag(recipe), image_id, recipe, base_digest)

    def holds(self, reference: str) -> bool:
        return self._inspect(reference.removeprefix("docker://")) is not None

    def build(self, recipe: Recipe, scratch: Path, output: Output) -> bool:
        command = ["sh", "-c", f"{_LIFELINE} {recipe.script(f'{IN_FOLDER}/in')}"]
        # An image inherits its container's labels, and these two name this machine.
        settings = docker_settings(
            recipe.variables, recipe.labels | {OWNER_LABEL: "", SCRATCH_LABEL: ""}
        )
        mount, tag = Mount(scratch, IN_FOLDER, writable=False), self._tag(recipe)
        if not self._run_and_commit(
            self._base(recipe, scratch), command, mount, settings, tag, output
        ):
            return False
        self._note(recipe.name, tag, installed_size(recipe.lock))
        return self.find(recipe) is not None

    def _base(self, recipe: Recipe, scratch: Path) -> str:
        assert recipe.base
        if recipe.base.reference:
            return recipe.base.source
        assert recipe.base.digest
        short, archive = recipe.base.digest.partition(":")[2][:12], scratch / "in/base.tar"
        tag = f"{self.namespace}/base:{short}"
        with self.home.exclusive(f"{self.name}-base-{short}", self.progress):
            if not self._inspect(tag):
                self._import(archive, tag)
                self._note(f"base-{short}", tag, archive.stat().st_size)
        return tag

    def _note(self, name: str, tag: str, size: int) -> None:
        """An engine's storage may be shared, so `dlmarks clean` must know which images are ours."""
        write_atomically(self.home.root / "images" / self.name / name, f"{tag} {size}\n")

    def _tag(self, recipe: Recipe) -> str:
        return f"{self.namespace}/{recipe.stack.name}:{recipe.tag}"

    def _labels_of(self, scratch: Path) -> dict[str, str]:
        """By these, `sweep` knows the containers of killed dlmarks processes."""
        return {OWNER_LABEL: self._owner, SCRATCH_LABEL: str(scratch)}

    @abstractmethod
    def _inspect(self, name: str) -> tuple[str, dict[str, str]] | None:
        """An image's id and labels, if it is here."""

    @abstractmethod
    def _import(self, archive: Path, tag: str) -> None: ...

    @abstractmethod
    def _run_and_commit(
        self,
        base: str,
        command: Sequence[str],
        mount: Mount,
        settings: list[str],
        tag: str,
        output: Output,
    ) -> bool: ...


def container_name() -> str:
    """Chosen beforehand, so that a container is removed even if an interrupt swallows a reply."""
    return f"dlmarks-{uuid.uuid4().hex[:12]}"


def digest_among(repo_digests: Sequence[str], reference: str) -> str | None:
    """An image that was built here has none, and one from several registries may have several."""
    repository = repository_of(reference).removeprefix("docker.io/").removeprefix("library/")
    named = (entry.partition("@") for entry in repo_digests)
    return next(
        (digest for name, _, digest in named if f"/{name}".endswith(f"/{repository}")), None
    )
