"""The framework file: what the driver must know of a framework, whichever its version."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, WithJsonSchema

from dlmarks.catalog.paths import RECIPES
from dlmarks.catalog.versions import Version, starts_with, version_key
from dlmarks.catalog.yaml_file import Name, Schema, YamlFile
from dlmarks.errors import unknown_name

# Those of a study that names none.
DEFAULT_FRAMEWORKS = ("pytorch", "tensorflow", "jax")


class FrameworkFile(Schema):
    name: Name
    title: str
    # What Python imports.
    module: str
    # The files that hold its GPU code, from site-packages.
    gpu_libraries: tuple[str, ...] = ()
    # NVIDIA's libraries that its current versions load on a GPU, each after those that it needs.
    nvidia_libraries: tuple[str, ...] = ()
    # Packages whose wheels are compiled against its own wheel, and load beside no other build.
    extensions: tuple[Name, ...] = ()
    # It assembles kernels as it runs.
    needs_ptxas: bool = False
    spans_nodes: bool = False
    # The first GPUs that its compiled mode serves.
    compiles_from_capability: Version | None = None
    # Its standard mode is its compiled one.
    always_compiles: bool = False
    # Where its attention keeps no matrix of scores. cuDNN's needs 16 bits and capability 8.0.
    fuses_attention: Literal["everywhere", "through-cudnn"] | None = None
    # It can spread a decoder's weights over its ranks.
    shards: bool = False


_FILES = {path.stem: path for path in sorted((RECIPES / "frameworks").glob("*.yaml"))}
FRAMEWORK_NAMES = tuple(dict.fromkeys([*DEFAULT_FRAMEWORKS, *_FILES]))


@cache
def framework_named(name: str) -> FrameworkFile:
    return YamlFile.read(_FILES[name]).parse(FrameworkFile, name=name)


@dataclass(frozen=True)
class Wanted:
    """`tensorflow`, or with a version or its start, `tensorflow=1.5`."""

    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Wanted":
        name, has_version, version = text.lower().replace(" ", "").partition("=")
        version = version.removeprefix("=")
        if name not in FRAMEWORK_NAMES:
            raise unknown_name("framework", name, FRAMEWORK_NAMES)
        if has_version:
            version_key(version)
        return cls(name, version or None)

    def __str__(self) -> str:
        return f"{self.name}={self.version}" if self.version else self.name

    def is_met_by(self, name: str, version: str) -> bool:
        return name == self.name and (not self.version or starts_with(version, self.version))


def _known(name: str) -> str:
    if name not in FRAMEWORK_NAMES:
        raise ValueError(f"'{name}' is none of {', '.join(FRAMEWORK_NAMES)}")
    return name


def _known_with_version(text: str) -> str:
    _known(text.partition("=")[0])
    return str(Wanted.parse(text))


_ANY_NAME = "|".join(FRAMEWORK_NAMES)
Framework = Annotated[str, AfterValidator(_known), WithJsonSchema({"enum": list(FRAMEWORK_NAMES)})]
WantedFramework = Annotated[
    str,
    AfterValidator(_known_with_version),
    WithJsonSchema({"type": "string", "pattern": rf"^({_ANY_NAME})(=\d+(\.\d+)*)?$"}),
]
