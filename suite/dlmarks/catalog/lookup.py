"""Finding shipped recipes by name, and users' own by path."""

from functools import cache
from pathlib import Path
from typing import Literal

from dlmarks.catalog.gpu import Architecture, Datasheet, Gpu, GpusFile, model_slug
from dlmarks.catalog.graph import Network, load_network
from dlmarks.catalog.paths import RECIPES
from dlmarks.catalog.stack import Stack, load_stack
from dlmarks.catalog.versions import at_least
from dlmarks.catalog.yaml_file import YamlFile
from dlmarks.errors import DlmarksError, unknown_name

Kind = Literal["network", "stack", "study", "published table", "data set"]
_FOLDERS: dict[Kind, str] = {
    "network": "networks",
    "stack": "stacks",
    "study": "studies",
    "published table": "published",
    "data set": "datasets",
}


def shipped(kind: Kind) -> dict[str, Path]:
    return {path.stem: path for path in sorted((RECIPES / _FOLDERS[kind]).glob("*.yaml"))}


def locate(kind: Kind, name_or_path: str, relative_to: Path = Path()) -> Path:
    if "/" in name_or_path or name_or_path.lower().endswith((".yaml", ".yml")):
        path = relative_to / Path(name_or_path).expanduser()
        if not path.is_file():
            raise DlmarksError(f"there is no {kind} file {path}")
        return path.resolve()
    known = shipped(kind)
    if name_or_path.lower() not in known:
        raise unknown_name(kind, name_or_path, known)
    return known[name_or_path.lower()]


def find_network(name_or_path: str) -> Network:
    return load_network(locate("network", name_or_path))


def find_stack(name_or_path: str) -> Stack:
    return load_stack(locate("stack", name_or_path))


@cache
def shipped_networks() -> tuple[Network, ...]:
    return tuple(map(load_network, shipped("network").values()))


@cache
def shipped_stacks() -> tuple[Stack, ...]:
    return tuple(map(load_stack, shipped("stack").values()))


@cache
def _gpus_file() -> GpusFile:
    return YamlFile.read(RECIPES / "gpus.yaml", is_shipped=True).parse(GpusFile)


def shipped_gpus() -> tuple[Gpu, ...]:
    return _gpus_file().gpus


def architecture_of(capability: str) -> Architecture | None:
    newest_first = reversed(_gpus_file().architectures)
    return next((a for a in newest_first if at_least(capability, a.from_capability)), None)


def datasheet_of(model: str) -> Datasheet | None:
    gpu = gpu_of_model(model)
    return gpu.datasheet(model) if gpu else None


def gpu_of_model(model: str) -> Gpu | None:
    return _gpus_by_model().get(model_slug(model))


@cache
def _gpus_by_model() -> dict[str, Gpu]:
    return {model_slug(model): gpu for gpu in shipped_gpus() for model in gpu.models}
