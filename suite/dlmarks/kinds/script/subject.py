"""One script, as a study runs it."""

from dataclasses import dataclass
from pathlib import Path

from dlmarks.catalog.script import Script
from dlmarks.catalog.subject import Subject
from dlmarks.files import file_sha256, json_sha256

# The folder of a run's inputs.
KEPT_IN = "scripts"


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
        files = {name: file_sha256(path) for name, path in self._named_files().items()}
        return json_sha256([self.script.model_dump(), self.command, files])

    def files(self) -> dict[str, Path]:
        return {f"{KEPT_IN}/{name}": path for name, path in self._named_files().items()}

    def _named_files(self) -> dict[str, Path]:
        """The files in its folder that its command names."""
        words = (word for word in self.command if len(word) < 256 and ".." not in Path(word).parts)
        named = {word: self.folder / word for word in words if not word.startswith("/")}
        # A data set or a checkpoint is too large to keep with every run.
        return {
            w: path for w, path in named.items() if path.is_file() and path.stat().st_size < 1e6
        }
