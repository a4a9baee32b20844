"""A model that the user wrote or that a zoo has. Only the worker ever runs its code."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dlmarks.catalog.framework import DEFAULT_FRAMEWORKS, Wanted
from dlmarks.catalog.imports import (
    imported_packages,
    local_imports,
    small_files_named,
    string_literals,
)
from dlmarks.catalog.subject import Subject
from dlmarks.errors import DlmarksError, unknown_name
from dlmarks.files import file_sha256, json_sha256
from dlmarks.home import Home

# The package behind each.
ZOOS = {"torchvision": "torchvision", "timm": "timm", "hf": "transformers", "keras": "keras"}
_AT_LEAST = {"keras": "keras>=3"}
_FRAMEWORKS = {"torch", "tensorflow"}
HUB_CONFIGURATION = "config.json"
_BATCH, _HF_BATCH = 32, 8
_ZOO_ENTRY = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)


@dataclass(frozen=True)
class Model(Subject):
    # None for the user's own file.
    zoo: str | None
    # The function in that file, or the model's name in its zoo.
    entry: str
    # The user's file, or the folder that holds an hf: model's configuration.
    path: Path | None = None
    is_from_hub: bool = False
    runs_remote_code: bool = False

    @property
    def name(self) -> str:
        return self.spelled(lambda path: path.name)

    @property
    def title(self) -> str:
        return self.name

    @property
    def batch(self) -> int:
        return _HF_BATCH if self.zoo == "hf" else _BATCH

    def spelled(self, spell: Callable[[Path], str]) -> str:
        """As --network takes it."""
        if not self.path or self.is_from_hub:
            return f"{self.zoo}:{self.entry}"
        return f"hf:{spell(self.path)}" if self.zoo else f"{spell(self.path)}:{self.entry}"

    def options(self, spell: Callable[[Path], str]) -> list[str]:
        trust = ["--trust-remote-code"] if self.runs_remote_code and self.zoo == "hf" else []
        return ["--network", self.spelled(spell), *trust]

    @property
    def sources(self) -> dict[str, Path]:
        """The files that the worker gets, by their paths in the model's folder."""
        if not self.path:
            return {}
        if not self.zoo:
            return self._own_files
        code = sorted(self.path.glob("*.py")) if self.runs_remote_code else []
        return {p.name: p for p in (self.path / HUB_CONFIGURATION, *code) if p.is_file()}

    def files(self) -> dict[str, Path]:
        return {f"{_kept_in(self.name)}/{name}": path for name, path in self.sources.items()}

    def fingerprint(self) -> str:
        # A run is planned before the hub is asked, and a configuration is fetched only once.
        files = {} if self.is_from_hub else self.sources
        return json_sha256([self.name, {name: file_sha256(path) for name, path in files.items()}])

    def frameworks(self, of_study: tuple[str, ...]) -> tuple[str, ...]:
        able: tuple[str, ...] = DEFAULT_FRAMEWORKS
        if not self.uses_keras:
            able = (
                ("tensorflow",) if self._imports & _FRAMEWORKS == {"tensorflow"} else ("pytorch",)
            )
        return tuple(entry for entry in of_study if Wanted.parse(entry).name in able)

    def packages(self, framework: str) -> tuple[str, ...]:
        usable = ZOOS.values() if framework == "pytorch" else ["keras"]
        return tuple(_AT_LEAST.get(name, name) for name in usable if name in self._imports)

    @property
    def uses_keras(self) -> bool:
        return "keras" in self._imports

    @cached_property
    def _imports(self) -> set[str]:
        if self.zoo:
            return {ZOOS[self.zoo]}
        code = (path for path in self._own_files.values() if path.suffix == ".py")
        return {name for path in code for name in imported_packages(path.read_bytes())}

    @cached_property
    def _own_files(self) -> dict[str, Path]:
        assert self.path
        folder = self.path.parent
        imported = local_imports(self.path.read_bytes(), folder)
        code = {self.path, *(path for path in imported if path.is_relative_to(folder))}
        words = {word for path in code for word in string_literals(path.read_bytes())}
        found = sorted({*code, *small_files_named(words, folder).values()})
        return {str(path.relative_to(folder)): path for path in found}


def names_a_model(text: str) -> bool:
    """The names of networks and scripts have no colon, though a YAML file's path may."""
    return text.lower().endswith(".py") or (
        ":" in text and not text.lower().endswith((".yaml", ".yml"))
    )


def find_model(text: str, relative_to: Path = Path()) -> Model:
    zoo, _, entry = (part.strip() for part in text.partition(":"))
    if zoo.lower() in ZOOS:
        return _zoo_model(zoo.lower(), entry, relative_to)
    file, _, function = text.rpartition(":")
    if text.lower().endswith(".py") or not function:
        raise DlmarksError(f"'{text}' names no function", fix=f"give {text.rstrip(':')}:FUNCTION")
    if not file.lower().endswith(".py"):
        raise unknown_name("zoo", zoo, ZOOS)
    path = relative_to / Path(file).expanduser()
    if not path.is_file():
        raise DlmarksError(f"there is no model file {path}")
    if not function.isidentifier():
        raise DlmarksError(f"'{function}' is not the name of a function")
    return Model(None, function, path.resolve())


def _zoo_model(zoo: str, entry: str, relative_to: Path) -> Model:
    folder = relative_to / Path(entry).expanduser()
    if zoo == "hf" and entry and (folder / HUB_CONFIGURATION).is_file():
        return Model(zoo, folder.resolve().name, folder.resolve())
    if zoo == "hf" and entry.startswith(("/", ".", "~")):
        raise DlmarksError(f"there is no {folder / HUB_CONFIGURATION}")
    if not _ZOO_ENTRY.fullmatch(entry):
        raise DlmarksError(f"'{entry}' is not the name of a model in {ZOOS[zoo]}")
    if zoo != "hf":
        return Model(zoo, entry)
    cache = Home.from_environment().root / _kept_in(f"hf:{entry}")
    return Model(zoo, entry, cache, is_from_hub=True)


def kept_model(name: str, inputs: Path) -> Model:
    """From the files that a run has kept. Those hold remote code only if it was trusted."""
    folder = inputs / _kept_in(name)
    if not name.startswith("hf:"):
        return find_model(name, folder)
    has_code = any(folder.glob("*.py"))
    return Model(
        "hf", name.removeprefix("hf:"), folder, is_from_hub=True, runs_remote_code=has_code
    )


def _kept_in(name: str) -> str:
    return "models/" + re.sub(r"[^\w.-]", "-", name.replace("/", "--"))
