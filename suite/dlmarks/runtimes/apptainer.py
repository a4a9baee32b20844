"""Apptainer and Singularity, without root."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dlmarks.catalog.stack import Stack
from dlmarks.diagnosis import fault_named
from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256, flush_to_disk, write_atomically
from dlmarks.hardware.privileges import has_subordinate_ids
from dlmarks.hardware.vendor import APPTAINER_FLAG
from dlmarks.home import require_space
from dlmarks.images.base import BaseUnavailableError
from dlmarks.images.packages import installed_size
from dlmarks.images.recipe import DIGEST_LABEL, Recipe
from dlmarks.processes import Command, Exit, Output, run_captured
from dlmarks.runtimes.runtime import (
    HOME_FOLDER,
    WORK_FOLDER,
    Image,
    Launch,
    Mount,
    Runtime,
    RuntimeUnavailableError,
    borrow_host_programs,
    run_launch,
    user_name,
)

_BRANDS = ("APPTAINER", "SINGULARITY")
# Settings of the caller's that would put host files or variables into the container.
_LEAKING = ("ENV_", "_BIND", "_MOUNT", "_HOME", "_OVERLAY", "_NV", "_ROCM", "_PWD", "_CWD")
_CAP_SYS_RESOURCE = 24
_PROBE_TIMEOUT_S = 300


@dataclass(frozen=True)
class Start:
    """How an image can be started on this machine."""

    path: Path
    without_network: bool = True


def exec_arguments(start: Start, launch: Launch) -> list[str]:
    arguments = ["exec", "--containall", "--cleanenv", "--no-mount", "hostfs,bind-paths"]
    if start.without_network and not launch.host_network:
        arguments += ["--net", "--network", "none"]
    if launch.gpu_uuid:
        arguments.append(APPTAINER_FLAG)
    # --home splits its value at colons, so the source is given from the scratch folder.
    arguments += ["--home", f"home:{HOME_FOLDER}"]
    arguments += ["--pwd", WORK_FOLDER if launch.work else HOME_FOLDER]
    for mount in launch.mounts():
        arguments += _mount_arguments(mount)
    return [*arguments, str(start.path), *launch.command]


def _mount_arguments(mount: Mount) -> list[str]:
    source = str(mount.source)
    if not set(source) & set(',:"\\'):
        return ["--bind", f"{source}:{mount.target}:{'rw' if mount.writable else 'ro'}"]
    # Only --mount can quote these characters, and Singularity has it from 3.9.
    return ["--mount", mount.as_option()]


class Apptainer(Runtime):
    name = "apptainer"
    copies_in_home = 2

    @cached_property
    def _program(self) -> str:
        own = self.home.root / "tools/apptainer/bin/apptainer"
        program = next(
            filter(None, map(shutil.which, ("apptainer", "singularity", str(own)))), None
        )
        if not program:
            raise RuntimeUnavailableError(
                "neither apptainer nor singularity is on the PATH",
                fix="load your site's module, or run `dlmarks install-apptainer` (no root)",
            )
        return str(Path(program).absolute())

    @cached_property
    def _version(self) -> str:
        return self._ask("--version")

    @cached_property
    def _starts(self) -> dict[str, Start]:
        return {}

    def check(self, *, needs_gpu: bool) -> str:
        """Starts the host's own `true` in an empty container, which needs no image."""
        with self.home.scratch() as scratch:
            binds = [f"--bind={folder}" for folder in borrow_host_programs(scratch / "root")]
            output = Output()
            arguments = ["exec", "--containall", *binds, "root", "/bin/true"]
            ending = run_captured(self._command(arguments, scratch), output, _PROBE_TIMEOUT_S)
        # Other failures prove nothing: a site may allow only SIF images, or none of these mounts.
        if not ending.ok and "namespace" in output.text():
            raise RuntimeUnavailableError(
                f"{self._version} cannot start a container",
                cause=output.last_lines(2),
                fix="ask for user namespaces to be enabled, or for a setuid installation",
            )
        if needs_gpu and not Path("/dev/nvidia-uvm").exists() and shutil.which("nvidia-modprobe"):
            # CUDA makes this device on first use after a boot, but cannot from inside a container.
            run_captured(Command(["nvidia-modprobe", "-u", "-c=0"]), Output(), _PROBE_TIMEOUT_S)
        return self._version

    def find(self, recipe: Recipe) -> Image | None:
        path = self._sif(recipe)
        checksum = path.with_suffix(".sha256")
        if not path.is_file():
            return None
        image_id = checksum.read_text().strip() if checksum.is_file() else file_sha256(path)
        return Image(recipe.stack, str(path), f"sha256:{image_id}", recipe)

    def adopt(self, stack: Stack, reference: str) -> Image:
        path = Path(reference)
        if not path.is_absolute():
            path = self.home.folder("images", "apptainer") / f"{stack.name}.sif"
            with self.home.exclusive(path.name, self.progress), self.home.scratch() as scratch:
                source = reference if "://" in reference else f"docker://{reference}"
                output, command = Output(), self._command(["build", "own.sif", source], scratch)
                if not path.exists():
                    if not run_captured(command, output).ok:
                        raise output.failure(f"cannot get {reference}", self.home.log(stack.name))
                    (scratch / "own.sif").replace(path)
        return Image(stack, str(path), f"sha256:{file_sha256(path)}" if path.is_file() else None)

    def cuts_network(self, image: Image) -> bool:
        return self._start_of(image).without_network

    def pull(self, reference: str) -> None:
        """Fills Apptainer's layer cache, from which the builds then read."""
        with self.home.scratch() as scratch:
            output = Output()
            arguments = ["build", "--sandbox", "base", f"docker://{reference}"]
            if not run_captured(self._command(arguments, scratch), output).ok:
                raise BaseUnavailableError(
                    f"{self._version} cannot pull {reference}",
                    cause=output.last_lines(),
                    fix="use --base bootstrap, or name an image of your site's registry",
                )

    def check_building(self) -> None:
        if "apptainer" not in self._version and not has_subordinate_ids(user_name()):
            fault = fault_named("no-subuid")
            raise BaseUnavailableError(
                f"{self._version} cannot build without root here", cause=fault.cause, fix=fault.fix
            )

    def _build_arguments(self) -> list[str]:
        arguments = ["build"]
        if "apptainer" in self._version:
            # install.sh needs no faked root, and the host's fakeroot may not run in the image.
            arguments.append("--ignore-fakeroot-command")
        if "--mksquashfs-args" in self._ask("build", "--help"):
            # gzip is the one compression that every kernel can mount; its lowest level is fast.
            arguments += ["--mksquashfs-args", "-comp gzip -Xcompression-level 1"]
        return arguments

    def build(self, recipe: Recipe, folder: Path, output: Output) -> bool:
        arguments = self._build_arguments()
        if "apptainer" not in self._version and os.getuid() != 0:
            arguments.append("--fakeroot")
        draft = folder / "image.sif"
        command = self._command([*arguments, draft.name, "Singularity.def"], folder)
        if not run_captured(command, output).ok:
            return False
        if self._labels(draft).get(DIGEST_LABEL) != recipe.digest:
            output.write(b"\nthe image lacks the label of its recipe\n")
            return False
        target = self._sif(recipe)
        flush_to_disk(draft)
        write_atomically(target.with_suffix(".sha256"), file_sha256(draft) + "\n")
        draft.replace(target)
        return True

    def run(self, image: Image, launch: Launch, output: Output | None) -> Exit:
        return run_launch(self._exec(self._start_of(image), launch), launch, output)

    def _start_of(self, image: Image) -> Start:
        if image.reference not in self._starts:
            self._starts[image.reference] = self._working_start(image)
        return self._starts[image.reference]

    def _working_start(self, image: Image) -> Start:
        sif = Path(image.reference)
        start = Start(sif)
        failure = self._try(start)
        if failure and any(word in failure.text() for word in ("fuse", "FUSE", "loop device")):
            start = Start(self._unpacked(image))
            failure = self._try(start)
        if failure and not self._try(shared := Start(start.path, without_network=False)):
            self.progress.notice(
                f"Warning: {self._version} may not create a network namespace here, so "
                f"{image.stack.name} runs with the host's network."
            )
            return shared
        if failure:
            raise failure.failure(f"cannot start {sif}", self.home.log(f"start-{sif.stem}"))
        return start

    def _try(self, start: Start) -> Output | None:
        """The output of a failed start, or None."""
        with self.home.scratch() as scratch:
            launch = Launch(["true"], scratch)
            launch.create_folders()
            output = Output()
            started = run_captured(self._exec(start, launch), output, _PROBE_TIMEOUT_S).ok
        return None if started else output

    def _unpacked(self, image: Image) -> Path:
        """Where a user may not mount a SIF, it is unpacked once instead of at every start."""
        sif = Path(image.reference)
        # A user's own SIF may lie in a folder that is not theirs to write to, and may change.
        name = sif.stem if image.recipe else f"{image.stack.name}-{(image.id or '')[-12:]}"
        folder = self.home.folder("images", "apptainer") / f"{name}.unpacked"
        with self.home.exclusive(folder.name, self.progress):
            if folder.is_dir():
                return folder
            if image.recipe:
                size = installed_size(image.recipe.lock)
                require_space(sif.parent, size, "unpacking", "set DLMARKS_HOME to a larger disk")
            title = f"Unpacking {sif.name}, because it cannot be mounted here"
            with self.progress.task(title), self.home.scratch() as scratch:
                output = Output()
                if not run_captured(self._unpacking(sif, scratch), output).ok:
                    raise output.failure(f"cannot unpack {sif}", self.home.log(folder.name))
                (scratch / "unpacked").rename(folder)
        return folder

    def _unpacking(self, sif: Path, scratch: Path) -> Command:
        """Apptainer cannot start an unsquashfs whose libraries have a space in their path."""
        beside = Path(self._program).resolve().with_name("unsquashfs")
        if " " in str(beside) and beside.exists():
            parts = self._ask("sif", "list", str(sif))
            if system := re.search(r"(\d+)-\d+ *\|FS \(Squashfs/\*System", parts):
                options = ["-no-progress", "-no-xattrs", "-offset", system[1], "-dest", "unpacked"]
                return Command([str(beside), *options, str(sif)], dict(os.environ), scratch)
        return self._command(["build", "--sandbox", "unpacked", str(sif)], scratch)

    def _exec(self, start: Start, launch: Launch) -> Command:
        # Through the environment, since --env splits values at commas.
        brand = "APPTAINER" if "apptainer" in self._version else "SINGULARITY"
        passed = {f"{brand}ENV_{name}": value for name, value in launch.variables().items()}
        return self._command(["--quiet", *exec_arguments(start, launch)], launch.scratch, passed)

    def _command(
        self, arguments: Sequence[str], folder: Path, extra: Mapping[str, str] | None = None
    ) -> Command:
        return Command(
            [self._program, *arguments], self._environment(folder) | dict(extra or {}), folder
        )

    def _environment(self, temporary: Path) -> dict[str, str]:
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
        search_path = (
            f"{environment.get('PATH', os.defpath)}:{Path(self._program).resolve().parent}"
        )
        return environment | {"TMPDIR": str(temporary), "PATH": search_path}

    def _ask(self, *arguments: str) -> str:
        environment = self._environment(self.home.folder("tmp"))
        try:
            return subprocess.run(
                [self._program, *arguments],
                env=environment,
                capture_output=True,
                check=True,
                text=True,
                timeout=60,
            ).stdout.strip()
        except (OSError, subprocess.SubprocessError) as error:
            raise RuntimeUnavailableError(
                f"{self._program} does not start", cause=str(error), fix="reinstall it"
            ) from error

    def _labels(self, sif: Path) -> dict[str, str]:
        output = Output()
        command = self._command(["--silent", "inspect", "--json", "--labels", sif.name], sif.parent)
        if not run_captured(command, output).ok:
            raise DlmarksError(f"cannot inspect {sif}", cause=output.last_lines())
        return dict(json.loads(output.text())["data"]["attributes"].get("labels") or {})

    def _sif(self, recipe: Recipe) -> Path:
        return self.home.root / "images" / "apptainer" / f"{recipe.name}.sif"


def _is_root_without_sys_resource() -> bool:
    """Root inside another container; Apptainer would ask for the missing capability and fail."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return os.getuid() == 0 and not int(status["CapBnd"], 16) >> _CAP_SYS_RESOURCE & 1
