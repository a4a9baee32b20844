"""One script, as a study runs it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from dlmarks.catalog.imports import local_imports, small_files_named
from dlmarks.catalog.script import Script
from dlmarks.catalog.subject import Subject
from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256, json_sha256
from dlmarks.progress import format_bytes

# The folder of a run's inputs.
KEPT_IN = "scripts"
# A data set or a checkpoint is too large to keep with every run.
_MOST_LISTED_BYTES = 1e8


@dataclass(frozen=True)
class Program(Subject):
    """A script with its command chosen, and the folder of its study, in which it starts."""

    script: Script
    command: tuple[str, ...]
    folder: Path

    @property
    def name(self) -> str:
        return self.script.name

    @property
    def title(self) -> str:
        return self.script.title or self.script.name

    def frameworks(self, of_study: tuple[str, ...]) -> tuple[str, ...]:
        has_own_stack = self.script.stacks or self.script.image
        return () if has_own_stack else self.script.frameworks or of_study

    def fingerprint(self) -> str:
        files = {name: file_sha256(path) for name, path in self._own_files().items()}
        # Neither changes what is measured, and stored fingerprints were made without them.
        script = self.script.model_dump(exclude={"files": True, "metrics": {"__all__": {"better"}}})
        return json_sha256([script, self.command, files])

    def files(self) -> dict[str, Path]:
        return {f"{KEPT_IN}/{name}": path for name, path in self._own_files().items()}

    def _own_files(self) -> dict[str, Path]:
        named = small_files_named(self.command, self.folder)
        others = sorted({*self._imported_files(named.values()), *self._listed_files()})
        inside = (path for path in others if path.is_relative_to(self.folder))
        return {str(path.relative_to(self.folder)): path for path in inside} | named

    def _imported_files(self, named: Iterable[Path]) -> Iterator[Path]:
        for path in (path for path in named if path.suffix == ".py"):
            yield from local_imports(path.read_bytes(), path.parent)
        for option, word in pairwise(self.command):
            if option in ("-c", "-m"):
                source = word if option == "-c" else f"import {word}.__main__"
                yield from local_imports(source.encode(), self.folder)

    def _listed_files(self) -> Iterator[Path]:
        size = 0
        for pattern in self.script.files:
            found = [p for top in self.folder.glob(pattern) for p in (top, *top.rglob("*"))]
            if not found:
                raise DlmarksError(f"{self.name} lists '{pattern}', which is not in {self.folder}")
            kept = [path for path in found if path.is_file() and path.suffix != ".pyc"]
            size += sum(path.stat().st_size for path in kept)
            if size > _MOST_LISTED_BYTES:
                raise DlmarksError(
                    f"the `files` of {self.name} exceed {format_bytes(_MOST_LISTED_BYTES)}",
                    fix="list its code, and leave out its data",
                )
            yield from kept
