"""Lock files: the packages of a stack or a layer by name, version and sha256, and no address."""

import json
import shlex
from typing import Annotated, Literal

import pydantic

from dlmarks.catalog.platforms import X86_64, Platform
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.yaml_file import Schema
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256

GLIBC = "2.28"

_Word = Annotated[str, pydantic.Field(pattern=r"^\w[\w.+!-]*$")]


class Package(Schema):
    name: _Word
    version: _Word
    file: _Word
    sha256: Annotated[str, pydantic.Field(pattern=r"^[0-9a-f]{64}$")]
    size: int
    # The folder of the conda channel; a wheel has none.
    subdir: _Word | None = None


class Requested(Schema):
    conda: tuple[str, ...]
    wheels: tuple[str, ...]
    without_wheels: tuple[str, ...] | None = None

    @classmethod
    def by(cls, stack: Stack) -> "Requested":
        return cls(
            conda=stack.conda_requirements, wheels=stack.wheels, without_wheels=stack.without_wheels
        )


class _LockFile(Schema):
    format_version: Literal[1] = 1
    platform: Platform = X86_64

    def text(self) -> str:
        """JSON with one package a line, so that a diff shows what changed."""
        entries = []
        for key, value in self.model_dump(mode="json", exclude_none=True).items():
            body = json.dumps(value)
            if value and isinstance(value, list):
                body = "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
            entries.append(f'  "{key}": {body}')
        return "{\n" + ",\n".join(entries) + "\n}\n"


class Lock(_LockFile):
    requested: Requested
    installer: Package
    conda: tuple[Package, ...]
    wheels: tuple[Package, ...]

    @property
    def packages(self) -> tuple[Package, ...]:
        return (self.installer, *self.conda, *self.wheels)


class LayerLock(_LockFile):
    """What is added on top of a stack to meet some requirements."""

    python: Annotated[str, pydantic.Field(pattern=r"^\d+\.\d+$")]
    requested: tuple[str, ...]
    conda: tuple[Package, ...] = ()
    wheels: tuple[Package, ...] = ()
    # Why they cannot be met. A run keeps that too, since its nodes may have no index to ask.
    conflict: str | None = None

    @property
    def packages(self) -> tuple[Package, ...]:
        return (*self.conda, *self.wheels)

    @property
    def digest(self) -> str:
        """Of what is installed, whichever requirements led to it."""
        return json_sha256([self.python, sorted(package.sha256 for package in self.packages)])


def load_lock(stack: Stack) -> Lock:
    path = stack.lock_path
    fix = f"run `dlmarks lock --stack {shlex.quote(str(stack.path))}`"
    try:
        lock = Lock.model_validate_json(path.read_bytes())
    except FileNotFoundError as error:
        raise DlmarksError(f"the stack {stack.name} has no lock at {path}", fix=fix) from error
    except pydantic.ValidationError as error:
        raise DlmarksError(f"{path} is damaged", cause=error.errors()[0]["msg"], fix=fix) from error
    if (lock.requested, lock.platform) != (Requested.by(stack), stack.platform):
        raise DlmarksError(
            f"{path} is out of date", cause=f"{stack.path} asks for other packages", fix=fix
        )
    return lock
