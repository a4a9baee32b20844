"""One installed Apptainer or Singularity, and the environment in which it is started."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dlmarks.home import Home
from dlmarks.processes import Command
from dlmarks.runtimes.runtime import RuntimeUnavailableError

PROBE_TIMEOUT_S = 300
_BRANDS = ("APPTAINER", "SINGULARITY")
# Settings of the caller's that would put host files or variables into the container.
_LEAKING = ("ENV_", "_BIND", "_MOUNT", "_HOME", "_OVERLAY", "_NV", "_ROCM", "_PWD", "_CWD")
_CAP_SYS_RESOURCE = 24


def installed_programs(home: Home) -> list["Program"]:
    """The site's come first, since they may be set up for its file systems and GPUs."""
    names = ("apptainer", "singularity", str(home.root / "tools/apptainer/bin/apptainer"))
    paths: dict[Path, Path] = {}
    for path in map(Path, filter(None, map(shutil.which, names))):
        paths.setdefault(path.resolve(), path.absolute())
    return [Program(path, home) for path in paths.values()]


@dataclass(frozen=True)
class Program:
    path: Path
    home: Home

    @cached_property
    def version(self) -> str:
        return self.ask("--version")

    @property
    def brand(self) -> str:
        """What the names of its variables start with."""
        return "APPTAINER" if "apptainer" in self.version else "SINGULARITY"

    def helper(self, name: str) -> str | None:
        """A program such as mksquashfs, which its packages bring or depend on."""
        beside = self.path.resolve().parent
        folders = [beside, beside.parent / "libexec/apptainer/bin", os.environ.get("PATH", "")]
        return shutil.which(name, path=":".join(map(str, [*folders, "/usr/sbin", "/sbin"])))

    def command(
        self, arguments: Sequence[str], folder: Path, extra: Mapping[str, str] | None = None
    ) -> Command:
        environment = self.environment(folder) | dict(extra or {})
        return Command([self.path, *arguments], environment, folder)

    def environment(self, temporary: Path) -> dict[str, str]:
        leaking = tuple(brand + suffix for brand in _BRANDS for suffix in _LEAKING)
        environment = {k: v for k, v in os.environ.items() if not k.startswith(leaking)}
        settings = {
            "CACHEDIR": self.home.folder("apptainer", "cache"),
            "CONFIGDIR": self.home.folder("apptainer", "config"),
            "TMPDIR": temporary,
        }
        for brand in _BRANDS:
            environment |= {f"{brand}_{name}": str(path) for name, path in settings.items()}
        if _is_root_without_sys_resource():
            environment.setdefault("APPTAINER_DROP_CAPS", "CAP_SYS_RESOURCE")
        # Apptainer calls helpers such as mksquashfs that conda-forge installs beside it.
        search_path = f"{environment.get('PATH', os.defpath)}:{self.path.resolve().parent}"
        return environment | {"TMPDIR": str(temporary), "PATH": search_path}

    def ask(self, *arguments: str) -> str:
        environment = self.environment(self.home.folder("tmp"))
        try:
            return subprocess.run(
                [self.path, *arguments],
                env=environment,
                capture_output=True,
                check=True,
                text=True,
                timeout=60,
            ).stdout.strip()
        except (OSError, subprocess.SubprocessError) as error:
            raise RuntimeUnavailableError(
                f"{self.path} does not start", cause=str(error), fix="reinstall it"
            ) from error


def _is_root_without_sys_resource() -> bool:
    """Root inside another container; Apptainer would ask for the missing capability and fail."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return os.getuid() == 0 and not int(status["CapBnd"], 16) >> _CAP_SYS_RESOURCE & 1
