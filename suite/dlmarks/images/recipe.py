"""A recipe: the rendered files from which any engine builds one stack's image."""

import json
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from dlmarks.catalog.lock import Lock, load_lock
from dlmarks.catalog.paths import CONTAINERS
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import version_key
from dlmarks.files import json_sha256, link_or_copy, write_atomically
from dlmarks.home import Home
from dlmarks.images import mirrors
from dlmarks.images.base import Base, base_archive
from dlmarks.images.packages import place_packages, requirement_line
from dlmarks.progress import Progress

PREFIX = "/opt/stack"
DIGEST_LABEL = "org.dlmarks.recipe"
STACK_LABEL = "org.dlmarks.stack"
BASE_LABEL = "org.dlmarks.base"
# Where install.sh keeps its temporary files in a container.
BUILD_FOLDER = "/opt/dlmarks-build"
# Some clusters cannot create a mount point in a read-only image, and Triton reads ldconfig's cache.
FINISH = "mkdir -p /dlmarks/in /dlmarks/out /dlmarks/home /work && { /sbin/ldconfig || true; }"
_ENGINE_FILES = ("Dockerfile", "Singularity.def")


@dataclass(frozen=True)
class Recipe:
    stack: Stack
    lock: Lock
    # None for a native environment.
    base: Base | None
    files: dict[str, str]
    digest: str

    @property
    def tag(self) -> str:
        return self.digest[:12]

    @property
    def name(self) -> str:
        return f"{self.stack.name}-{self.tag}"

    @property
    def labels(self) -> dict[str, str]:
        base = self.base.digest if self.base else None
        return _labels(self.stack, self.digest) | {BASE_LABEL: base or ""}

    @property
    def variables(self) -> dict[str, str]:
        return _variables(self.stack)

    def script(self, folder: str) -> str:
        """What the Dockerfile runs, for a container of the base that has the recipe in `folder`."""
        return f"sh {folder}/install.sh {PREFIX} {BUILD_FOLDER} && {FINISH}"


def _labels(stack: Stack, digest: str) -> dict[str, str]:
    return {STACK_LABEL: stack.name, DIGEST_LABEL: digest}


def _variables(stack: Stack) -> dict[str, str]:
    return {
        "PATH": f"{PREFIX}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "LANG": "C.UTF-8",
        "PYTHONNOUSERSITE": "1",
        **stack.variables(PREFIX),
    }


def docker_settings(variables: Mapping[str, str], labels: Mapping[str, str]) -> list[str]:
    """The last lines of a Dockerfile, which `docker commit` takes as well."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False).replace("$", "\\$")

    return [
        *(f"ENV {name}={quoted(value)}" for name, value in variables.items()),
        *(f"LABEL {name}={quoted(value)}" for name, value in labels.items()),
        "ENTRYPOINT []",
        'CMD ["python"]',
    ]


def shell_exports(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]


def render(stack: Stack, base: Base | None) -> Recipe:
    lock = load_lock(stack)
    lists = {
        "conda.txt": "".join(f"{p.sha256} {p.subdir} {p.file}\n" for p in lock.conda),
        "wheels.txt": "".join(map(requirement_line, lock.wheels)),
    }
    context = {
        "stack": stack,
        "lock": lock,
        "base": base,
        "prefix": PREFIX,
        "python": version_key(stack.python)[:2],
        "module": stack.family.module,
        "build_folder": BUILD_FOLDER,
        "build_files": ("install.sh", *lists, "packages"),
        "finish": FINISH,
        "exports": shell_exports(_variables(stack)),
    }

    def files(digest: str) -> dict[str, str]:
        names = ("install.sh", *(_ENGINE_FILES if base else ()))
        labels = _labels(stack, digest)
        signed = {"labels": labels, "settings": docker_settings(_variables(stack), labels)}
        return lists | {
            name: templates().get_template(f"{name}.j2").render(context | signed) for name in names
        }

    # The files carry the digest as a label, so it is taken with that one value blank.
    digest = json_sha256([files(""), base.identity if base else None])
    return Recipe(stack, lock, base, files(digest), digest)


def write_recipe(recipe: Recipe, folder: Path, home: Home, progress: Progress) -> None:
    for name, text in recipe.files.items():
        write_atomically(folder / name, text)
    if recipe.base and not recipe.base.reference:
        link_or_copy(base_archive(recipe.base, home, progress), folder / "base.tar")


def place_recipe(recipe: Recipe, folder: Path, home: Home, progress: Progress) -> None:
    """With its fetched packages, so that a build from `folder` needs no network."""
    from uv import find_uv_bin

    write_recipe(recipe, folder, home, progress)
    place_packages(recipe.lock, home, folder)
    # uv installs wheels several times as fast as pip, which install.sh takes if uv cannot run.
    shutil.copy(find_uv_bin(), folder / "packages" / "uv")


def write_mirror_settings(folder: Path) -> None:
    """What install.sh needs to fetch packages itself. The finished image holds none of it."""
    write_atomically(folder / "packages" / "conda-channel", mirrors.conda_channel() + "\n")
    shutil.copyfile(mirrors.certificate_bundle(), folder / "packages" / "ca-bundle.crt")


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(CONTAINERS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["shell"] = shlex.quote
    return environment
