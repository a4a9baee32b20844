"""The stack file: a framework at a version, and what it takes to install and run it."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PrivateAttr

from dlmarks.catalog.framework import Framework, FrameworkFile, framework_named
from dlmarks.catalog.own_image import OwnImage, image_reference, unique_name
from dlmarks.catalog.paths import CONTAINERS, RECIPES
from dlmarks.catalog.platforms import X86_64, Platform, this_platform
from dlmarks.catalog.versions import Version, at_least, version_key
from dlmarks.catalog.yaml_file import Name, Schema, YamlFile

_VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_OneLine = Annotated[str, Field(pattern=r"^[^\n]*$")]


class Ptx(Schema):
    """From this capability on, kernels come as PTX, which only so new a driver can compile."""

    from_capability: Version
    min_driver: Version


class Caution(Schema):
    """A known risk on some of the GPUs that a stack serves."""

    min_capability: Version
    max_capability: Version
    text: _OneLine


class GpuSupport(Schema):
    cuda: Version
    cudnn: Version
    min_capability: Version
    max_capability: Version
    min_driver: Version
    ptx: Ptx | None = None
    cautions: tuple[Caution, ...] = ()
    # In place of the framework's, where this version differs.
    libraries: tuple[str, ...] | None = None
    needs_ptxas: bool | None = None
    # cuDNN and cuBLAS are linked into those libraries, and have no files of their own.
    static: bool = False


class Stack(Schema):
    name: Name
    framework: Framework
    version: Version
    python: Version
    # Of this version of the framework.
    released: date | None = None
    # Its makers fix it no longer. It is chosen only by name or version, or for want of another.
    retired: bool = False
    # The worker's module for it, where that is not named as the framework is.
    adapter: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")] | None = None
    # Why it has no compiled mode.
    cannot_compile: _OneLine | None = None
    platform: Platform = X86_64
    conda: tuple[_OneLine, ...] = ()
    wheels: tuple[_OneLine, ...] = ()
    # Packages that the wheels require, but that are not needed or come from conda-forge.
    without_wheels: tuple[Name, ...] | None = None
    gpu: GpuSupport | None = None
    environment: dict[_VariableName, _OneLine] = Field(default_factory=dict)
    setup: tuple[str, ...] = ()

    _path: Path | None = PrivateAttr(None)
    _image: str | None = PrivateAttr(None)
    _survey: OwnImage | None = PrivateAttr(None)

    @property
    def path(self) -> Path:
        assert self._path, "only a stack that is locked has a file"
        return self._path

    @property
    def is_locked(self) -> bool:
        """False for what is merely found: an existing environment, or an image of the user's."""
        return self._path is not None

    @property
    def takes_packages(self) -> bool:
        """Whether it is known what it holds, so that others can be resolved against that."""
        return self.is_locked or self._survey is not None

    @property
    def family(self) -> FrameworkFile:
        return framework_named(self.framework)

    @property
    def image(self) -> str | None:
        return self._image

    @property
    def survey(self) -> OwnImage | None:
        """Of an image that --image names. A script's image is never asked what it holds."""
        return self._survey

    def within(self, image: OwnImage) -> "Stack":
        stack = self.model_copy(update={"platform": this_platform()})
        stack._image, stack._survey = image.reference, image
        return stack

    @property
    def lock_path(self) -> Path:
        if self.path.parent == RECIPES / "stacks":
            return CONTAINERS / "locks" / f"{self.name}.lock"
        return self.path.with_suffix(".lock")

    @property
    def conda_requirements(self) -> tuple[str, ...]:
        return (f"python={self.python}", *(["pip"] if self.wheels else []), *self.conda)

    def variables(self, prefix: str) -> dict[str, str]:
        return {name: text.replace("{prefix}", prefix) for name, text in self.environment.items()}

    def newness(self) -> tuple[tuple[int, ...], ...]:
        versions = [self.version, *([self.gpu.cuda, self.gpu.cudnn] if self.gpu else [])]
        return tuple(map(version_key, versions))

    def serves(self, capability: str) -> bool:
        return self.gpu is not None and _within(capability, self.gpu)

    def misfit(self, capability: str, driver: str) -> str | None:
        """Why this stack cannot run on such a GPU, or None if it can."""
        if not self.gpu:
            return "it has no CUDA"
        lowest, highest = self.gpu.min_capability, self.gpu.max_capability
        if not self.serves(capability):
            return f"it serves compute capability {lowest} to {highest}, not {capability}"
        if not at_least(driver, self.gpu.min_driver):
            return f"it needs driver {self.gpu.min_driver} or later, not {driver}"
        return None

    def caution(self, capability: str, driver: str) -> str | None:
        known = (c.text for c in (self.gpu.cautions if self.gpu else ()) if _within(capability, c))
        return self.ptx_trouble(capability, driver) or next(known, None)

    def ptx_trouble(self, capability: str, driver: str) -> str | None:
        ptx = self.gpu.ptx if self.gpu else None
        if (
            ptx
            and at_least(capability, ptx.from_capability)
            and not at_least(driver, ptx.min_driver)
        ):
            return (
                f"it brings PTX for this GPU that needs driver {ptx.min_driver}, so expect "
                f"it to fail under {driver}"
            )
        return None


def _within(capability: str, span: GpuSupport | Caution) -> bool:
    lowest, highest = map(version_key, (span.min_capability, span.max_capability))
    return lowest <= version_key(capability) <= highest


def stack_of_image(reference: str, folder: Path) -> Stack:
    """Stands for an image that a study names: a tag, or a SIF's path from `folder`."""
    reference = image_reference(reference, folder)
    short = reference.rpartition("/")[2]
    # Not validated, since its framework is whatever the image holds.
    fields: dict[str, Any] = {"framework": short, "version": "", "platform": this_platform()}
    stack = Stack.model_construct(name=unique_name(reference), python="", **fields)
    stack._image = reference
    return stack


def load_stack(path: Path) -> Stack:
    stack = YamlFile.read(path).parse(Stack, name=path.stem)
    stack._path = path
    return stack
