"""Programs that dlmarks installs beside its stacks, with no root."""

import shutil
from pathlib import Path

from dlmarks.catalog.lock import Requested
from dlmarks.catalog.paths import CONTAINERS
from dlmarks.catalog.platforms import this_platform
from dlmarks.errors import DlmarksError
from dlmarks.files import remove_tree, write_atomically
from dlmarks.home import INSTALLED_MARK, Home, require_space
from dlmarks.images import packages
from dlmarks.processes import Command, Output, run_captured
from dlmarks.progress import Progress

APPTAINER = "apptainer=1.4.5"
PYTHON = "3.12"
_SCRIPT = "install-tools.sh"


def install_apptainer(home: Home, progress: Progress) -> Path:
    """Returns the program."""
    return install_tool("apptainer", APPTAINER, home, progress) / "bin" / "apptainer"


def install_tool(name: str, requirement: str, home: Home, progress: Progress) -> Path:
    """Returns its folder. It is installed in place, since it cannot be moved afterwards."""
    prefix, title = home.folder("tools") / name, name.capitalize()
    whole = prefix / INSTALLED_MARK
    begun = prefix.with_name(f"{name}.begun-by-dlmarks")
    with home.exclusive(f"{name}-itself", progress), home.scratch() as scratch:
        if not whole.exists():
            if prefix.exists() and not begun.exists():
                raise DlmarksError(f"{prefix} exists, and is not of dlmarks' making", fix="move it")
            begun.touch()
            setup = scratch / "setup"
            stage_tools(Requested(conda=(requirement,), wheels=()), title, setup, home, progress)
            remove_tree(prefix)
            output = Output()
            if not run_captured(Command(["sh", setup / _SCRIPT, prefix]), output).ok:
                remove_tree(prefix)
                raise output.failure(f"cannot install {title}", home.log(name))
            whole.touch()
            begun.unlink()
    return prefix


def stage_tools(
    requested: Requested, name: str, folder: Path, home: Home, progress: Progress
) -> None:
    from dlmarks.images.resolver import resolve_requested

    with progress.task(f"Resolving {name}"):
        lock = resolve_requested("tools", requested, PYTHON, this_platform(), home)
    fix = "set DLMARKS_HOME to a folder on a larger disk"
    require_space(home.folder(), packages.installed_size(lock), f"installing {name}", fix)
    packages.fetch(lock, name, home, progress)
    packages.place_packages(lock, home, folder)
    files = (f"./packages/conda/{package.file}\n" for package in lock.conda)
    write_atomically(folder / "explicit.txt", "".join(["@EXPLICIT\n", *files]))
    write_atomically(folder / "tools.lock", lock.text())
    shutil.copy(CONTAINERS / _SCRIPT, folder)
