"""No container: a locked environment under DLMARKS_HOME, or a Python that already exists."""

import os
import platform
from pathlib import Path

from dlmarks.catalog.lock import GLIBC
from dlmarks.catalog.versions import at_least
from dlmarks.files import remove_tree
from dlmarks.images.recipe import Recipe
from dlmarks.processes import Command, Exit, Output, run_captured
from dlmarks.runtimes.runtime import Image, Launch, Runtime, RuntimeUnavailableError, run_launch
from dlmarks.runtimes.seals import TREE_SEAL, is_tree_whole, seal_tree

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def link_driver_libraries(folder: Path) -> Path | None:
    """Some hosts find NVIDIA's driver only through LD_LIBRARY_PATH, which a case does not inherit.

    Only the driver's libraries are passed on, since a CUDA beside them would displace the stack's.
    """
    for entry in map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))):
        if entry.name != "stubs" and os.access(entry / "libcuda.so.1", os.R_OK):
            folder.mkdir()
            for library in (*entry.glob("libcuda.so*"), *entry.glob("libnvidia-*")):
                (folder / library.name).symlink_to(library.absolute())
            return folder
    return None


class Native(Runtime):
    name = "native"
    is_container = False

    def check(self, *, needs_gpu: bool) -> str:
        library, version = platform.libc_ver()
        if library != "glibc" or not at_least(version, GLIBC):
            raise RuntimeUnavailableError(
                f"the locked stacks need glibc {GLIBC}; this system has {library} {version}",
                fix="use a container runtime, or name an environment with --python",
            )
        return f"glibc {version}"

    def find(self, recipe: Recipe) -> Image | None:
        prefix = self._prefix(recipe.name)
        if is_tree_whole(prefix):
            return Image(recipe.stack, str(prefix), recipe.digest, recipe)
        if (prefix / TREE_SEAL).exists():
            self._report_damage(prefix)
        return None

    def glance(self) -> set[str]:
        return {seal.parent.name for seal in self._prefix("").glob(f"*/{TREE_SEAL}")}

    def build(self, recipe: Recipe, scratch: Path, output: Output) -> bool:
        # An environment cannot be moved, so it is built in place and sealed when whole.
        prefix = self._prefix(recipe.name)
        (prefix / TREE_SEAL).unlink(missing_ok=True)
        remove_tree(prefix)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        try:
            command = Command(["sh", scratch / "in/install.sh", prefix], {"PATH": _SYSTEM_PATH})
            ending = run_captured(command, output)
            if ending.ok:
                seal_tree(prefix)
            elif not output.text():
                output.write(f"install.sh ended with status {ending.code}\n".encode())
        finally:
            self.discard_unfinished(recipe.name)
        return ending.ok

    def discard_unfinished(self, recipe_name: str) -> None:
        if not (self._prefix(recipe_name) / TREE_SEAL).exists():
            remove_tree(self._prefix(recipe_name))

    def run(self, image: Image, launch: Launch, output: Output | None) -> Exit:
        home = launch.scratch / "home"
        environment = {
            **self._environment(image),
            "HOME": str(home),
            "TMPDIR": str(launch.scratch / "tmp"),
            **launch.variables(),
        }
        if launch.gpu_uuid and (driver := link_driver_libraries(launch.scratch / "driver")):
            own = environment.get("LD_LIBRARY_PATH")
            environment["LD_LIBRARY_PATH"] = f"{own}:{driver}" if own else str(driver)
        command = Command(launch.command, environment, launch.work or home)
        return run_launch(command, launch, output)

    def inside(self, scratch: Path, name: str) -> str:
        return str(scratch / name)

    def _environment(self, image: Image) -> dict[str, str]:
        return {
            "PATH": f"{image.reference}/bin:{_SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "PYTHONNOUSERSITE": "1",
            **image.stack.variables(image.reference),
        }

    def _prefix(self, recipe_name: str) -> Path:
        return self.home.root / "images" / "native" / recipe_name


class ExistingPython(Native):
    """Keeps the caller's variables, since a site's modules work through them."""

    def check(self, *, needs_gpu: bool) -> str:
        return " ".join(platform.libc_ver())

    def python(self, image: Image) -> str:
        return image.reference

    def _environment(self, image: Image) -> dict[str, str]:
        search_path = f"{Path(image.reference).parent}:{os.environ.get('PATH', _SYSTEM_PATH)}"
        # HOME is replaced for the case, but packages from `pip install --user` belong here too.
        user_base = {"PYTHONUSERBASE": str(Path.home() / ".local")}
        return user_base | dict(os.environ) | {"PATH": search_path}
