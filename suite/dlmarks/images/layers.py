"""A layer: packages on top of a stack, in a folder of their own that any runtime can mount."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dlmarks.catalog.lock import LayerLock, load_lock
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256, remove_tree
from dlmarks.home import Home
from dlmarks.images.packages import cached_path
from dlmarks.images.wheel_tags import uv_platform
from dlmarks.processes import Command, Output, run_captured

# In the name of a conda build, it marks a package of Python's, as in pyhd8ed1ab_0 or py312h04c_0.
_PYTHON_BUILD = re.compile(r"(^|_|\d)py(\d|h|_)")


class ConflictError(DlmarksError):
    """Requirements that cannot be met on top of a stack."""


class CondaBuild(NamedTuple):
    name: str
    version: str
    build: str

    @classmethod
    def named(cls, file: str) -> "CondaBuild":
        rest, _, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")
        name, _, version = rest.rpartition("-")
        return cls(name, version, build)


@dataclass(frozen=True)
class Holdings:
    """What a stack has already. A layer replaces none of it."""

    stack: Stack
    # Of Python's packages, by their names in an index of wheels.
    versions: Mapping[str, str]
    # Its conda packages, if its framework is among them.
    conda: tuple[CondaBuild, ...] = ()

    @classmethod
    def of(cls, stack: Stack) -> "Holdings":
        if stack.survey:
            contents = stack.survey.contents
            conda, held = list(map(CondaBuild.named, contents.conda)), contents.packages
        else:
            lock = load_lock(stack)
            conda = [CondaBuild.named(package.file) for package in lock.conda]
            held = {p.name: p.version for p in conda if _PYTHON_BUILD.search(p.build)}
            held |= {package.name: package.version for package in lock.wheels}
        is_condas = any(package.name == stack.framework for package in conda)
        # Others require it by its module's name, where its package is pytorch or tensorflow-cpu.
        versions = _valid({stack.family.module: stack.version, **held})
        return cls(stack, versions, tuple(conda) if is_condas else ())

    @property
    def python(self) -> str:
        return ".".join(self.stack.python.split(".")[:2])

    def meets(self, text: str) -> bool:
        wanted = Requirement(text)
        version = self.versions.get(canonicalize_name(wanted.name))
        is_plain = not (wanted.extras or wanted.marker)
        return bool(version and is_plain and wanted.specifier.contains(version, prereleases=True))

    def lock_name(self, requirements: Sequence[str]) -> str:
        facts = [self.python, self.stack.platform, self.versions, self.conda]
        return f"{self.stack.name}-{json_sha256([*facts, sorted(requirements)])[:12]}.lock"


def _valid(versions: Mapping[str, str]) -> dict[str, str]:
    """Without the few whose versions no requirement could name."""
    found: dict[str, str] = {}
    for name, version in versions.items():
        try:
            found[canonicalize_name(name, validate=True)] = str(Version(version))
        except (InvalidVersion, ValueError):
            continue
    return found


def site_packages(root: Path, lock: LayerLock) -> Path:
    """As in an environment, so that a conda package finds the libraries that came with it."""
    return root / "lib" / f"python{lock.python}" / "site-packages"


def unpack(lock: LayerLock, folder: Path, home: Home) -> None:
    """From the fetched packages. None of their code runs, so the host can do it for any image."""
    from rattler import package_streaming
    from uv import find_uv_bin

    site = site_packages(folder, lock)
    site.mkdir(parents=True)
    for package in lock.conda:
        is_old = package.file.endswith(".tar.bz2")
        extract = package_streaming.extract_tar_bz2 if is_old else package_streaming.extract
        extract(cached_path(package, home), folder)
    for unused in ("info", "include", "bin", "share"):
        remove_tree(folder / unused)
    if not lock.wheels:
        return
    argv: list[str | Path] = [
        *(find_uv_bin(), "pip", "install", f"--target={site}", f"--python={sys.executable}"),
        *(f"--python-version={lock.python}", f"--python-platform={uv_platform(lock.platform)}"),
        *("--no-deps", "--no-index", "--offline", "--no-config", "--no-cache", "--link-mode=copy"),
        *(cached_path(package, home) for package in lock.wheels),
    ]
    environment, output = {"PATH": os.defpath, "TMPDIR": str(folder.parent)}, Output()
    if not run_captured(Command(argv, environment, folder.parent), output).ok:
        raise output.failure("cannot unpack the added packages", home.log("layer-wheels"))
    # Its scripts would start the driver's Python.
    remove_tree(site / "bin")
