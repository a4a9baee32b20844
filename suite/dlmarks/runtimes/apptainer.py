"""Apptainer and Singularity, without root."""

import os
import re
import shutil
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dlmarks.catalog.own_image import unique_name
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.files import remove_tree
from dlmarks.hardware.privileges import may_create_user_namespaces
from dlmarks.hardware.vendor import APPTAINER_FLAG, CONTAINER_SELECTING_VARIABLE
from dlmarks.home import INSTALLED_MARK, require_space
from dlmarks.images.base import BaseUnavailableError
from dlmarks.images.packages import installed_files, installed_size
from dlmarks.images.recipe import BASE_LABEL, Recipe
from dlmarks.images.registry import is_on_loopback, pinned, resolve_digest
from dlmarks.images.tools import install_apptainer
from dlmarks.processes import Command, Exit, Output, run_captured
from dlmarks.runtimes.runtime import (
    HOME_FOLDER,
    WORK_FOLDER,
    Image,
    Launch,
    Mount,
    Runtime,
    RuntimeUnavailableError,
    pull_failure,
    run_launch,
)
from dlmarks.runtimes.seals import (
    TREE_SEAL,
    SifNote,
    checksum_if_whole,
    is_tree_whole,
    remembered_checksum,
    seal_sif,
    seal_tree,
)
from dlmarks.runtimes.sif_builder import SifBuilder, borrowed_root
from dlmarks.runtimes.sif_program import PROBE_TIMEOUT_S, Program, installed_programs

_UNPACKING = "temporary sandbox"
# --containall hides the devices that NCCL needs between nodes.
_INFINIBAND = Path("/dev/infiniband")


@dataclass(frozen=True)
class Start:
    """How an image can be started on this machine."""

    path: Path
    without_network: bool = True


class _Watched(Output):
    """An engine that cannot mount a SIF unpacks it at every start, and says so first."""

    def __init__(self) -> None:
        super().__init__()
        self.is_unpacking = threading.Event()

    def write(self, data: bytes) -> None:
        super().write(data)
        if _UNPACKING in self.text():
            self.is_unpacking.set()


def exec_arguments(start: Start, launch: Launch) -> list[str]:
    # --containall leaves out the site's own binds, and supplies an /etc/hosts with localhost.
    arguments = ["exec", "--containall", "--cleanenv", "--no-mount", "hostfs"]
    if start.without_network and not launch.host_network:
        arguments += ["--net", "--network", "none"]
    if launch.gpu_uuid:
        arguments.append(APPTAINER_FLAG)
    if launch.host_network and _INFINIBAND.is_dir():
        arguments += ["--bind", str(_INFINIBAND)]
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
    # How its containers get their privileges, as `check` found.
    _mode = ""

    @cached_property
    def program(self) -> Program:
        """The one that runs images."""
        if programs := installed_programs(self.home):
            return programs[0]
        raise RuntimeUnavailableError(
            "neither apptainer nor singularity is on the PATH",
            fix="load your site's module, or run `dlmarks install-apptainer` (no root)",
        )

    @cached_property
    def builder(self) -> Program:
        """Some sites allow only finished SIFs, and then dlmarks' own Apptainer builds them."""
        if program := self._installed_builder():
            return program
        self.progress.notice(
            f"{self.program.version} cannot build images here, so dlmarks installs its own "
            "Apptainer for that."
        )
        install_apptainer(self.home, self.progress)
        program = self._installed_builder()
        assert program
        return program

    def _installed_builder(self) -> Program | None:
        """None if there is none, but dlmarks' own Apptainer would be one."""
        output = Output()
        for program in installed_programs(self.home):
            with self.home.scratch() as scratch:
                if SifBuilder(program, scratch, output := Output()).try_out():
                    return program
        has_own = (self.home.root / "tools/apptainer" / INSTALLED_MARK).exists()
        if not has_own and may_create_user_namespaces() is not False:
            return None
        raise BaseUnavailableError(
            f"{self.program.version} cannot build images here",
            cause=output.last_lines(2),
            fix="build on another machine and bring the SIFs with `dlmarks load`, or use "
            "--runtime native",
        )

    @cached_property
    def _starts(self) -> dict[str, Start]:
        return {}

    def check(self, *, needs_gpu: bool) -> str:
        """Starts the host's own `cat` in an empty container, which needs no image."""
        with self.home.scratch() as scratch:
            binds = ["--no-home", "--pwd=/", *borrowed_root(scratch / "root")]
            output = Output()
            arguments = ["exec", "--containall", *binds, "root", "/bin/cat", "/proc/self/uid_map"]
            ending = run_captured(self.program.command(arguments, scratch), output, PROBE_TIMEOUT_S)
        # Other failures prove nothing: a site may allow only SIF images, or none of these mounts.
        if not ending.ok and "namespace" in output.text():
            raise RuntimeUnavailableError(
                f"{self.program.version} cannot start a container",
                cause=output.last_lines(2),
                fix="ask for user namespaces to be enabled, or for a setuid installation",
            )
        if ending.ok and os.getuid():
            is_the_hosts = Path("/proc/self/uid_map").read_text() in output.text()
            self._mode = " with setuid" if is_the_hosts else " in a user namespace"
        if needs_gpu and not Path("/dev/nvidia-uvm").exists() and shutil.which("nvidia-modprobe"):
            # CUDA makes this device on first use after a boot, but cannot from inside a container.
            run_captured(Command(["nvidia-modprobe", "-u", "-c=0"]), Output(), PROBE_TIMEOUT_S)
        return self.program.version

    def find(self, recipe: Recipe) -> Image | None:
        path = self._sif(recipe)
        if not path.is_file():
            return None
        if checksum := checksum_if_whole(path):
            base_digest = SifNote.of(path).base_digest
            return Image(recipe.stack, str(path), f"sha256:{checksum}", recipe, base_digest)
        self._report_damage(path)
        return None

    def glance(self) -> set[str] | None:
        if not installed_programs(self.home):
            return None
        return {sif.stem for sif in self.home.root.glob("images/apptainer/*.sif")}

    def holds(self, reference: str) -> bool:
        return self._own_sif(reference).exists()

    def adopt(self, stack: Stack, reference: str) -> Image:
        path = self._own_sif(reference)
        if not Path(reference).is_absolute():
            with self.home.exclusive(path.name, self.progress), self._pulling(reference):
                if not path.exists():
                    self._convert(reference, path)
        if not path.exists():
            raise DlmarksError(f"there is no image {path}")
        checksum = remembered_checksum(path, self.home, self.progress) if path.is_file() else None
        return Image(stack, str(path), checksum and f"sha256:{checksum}")

    def _own_sif(self, reference: str) -> Path:
        if Path(reference).is_absolute():
            return Path(reference)
        return self.home.folder("images", "apptainer") / f"{unique_name(reference)}.sif"

    def _convert(self, reference: str, target: Path) -> None:
        source = reference if "://" in reference else f"docker://{reference}"
        is_local = is_on_loopback(reference.removeprefix("docker://"))
        arguments = ["build", *["--no-https"] * is_local, "own.sif", source]
        with self.home.scratch() as scratch:
            if not run_captured(self.program.command(arguments, scratch), output := Output()).ok:
                raise output.failure(
                    f"{self.program.version} cannot get {reference}",
                    self.home.log(target.stem),
                    fix="check the name. Of an image that only Docker has, make a SIF with "
                    "`apptainer build FILE.sif docker-daemon:TAG`",
                )
            (scratch / "own.sif").replace(target)

    def cuts_network(self, image: Image) -> bool:
        return self._start_of(image).without_network

    def pull(self, reference: str) -> str | None:
        """Fills the engine's layer cache, from which the builds then read."""
        digest = reference.partition("@")[2] or resolve_digest(reference)
        with self.home.scratch() as scratch:
            if not SifBuilder(self.builder, scratch, output := Output()).pull(
                pinned(reference, digest)
            ):
                raise pull_failure(self.builder.version, reference, output.last_lines())
        return digest

    def check_building(self) -> None:
        _ = self.builder

    def describe(self) -> str:
        builder = self._installed_builder()
        if builder == self.program:
            return f"{self._mode}, and builds images"
        other = builder.version if builder else "an Apptainer that dlmarks will install"
        return f"{self._mode}; it cannot build, so {other} does that"

    def build(self, recipe: Recipe, scratch: Path, output: Output) -> bool:
        if not SifBuilder(self.builder, scratch, output).build(recipe):
            return False
        seal_sif(scratch / "image.sif", self._sif(recipe), recipe.labels[BASE_LABEL] or None)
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
        if failure and re.search(f"fuse|FUSE|loop device|{_UNPACKING}", failure.text()):
            start = Start(self._unpacked(image))
            failure = self._try(start)
        if failure and not self._try(shared := Start(start.path, without_network=False)):
            self.progress.notice(
                f"Warning: {self.program.version} may not create a network namespace here, so "
                f"{image.stack.name} runs with the host's network."
            )
            return shared
        if failure:
            raise failure.failure(f"cannot start {sif}", self.home.log(f"start-{sif.stem}"))
        return start

    def _try(self, start: Start) -> Output | None:
        """The output of a start that failed, or that began to unpack the image. Else None."""
        with self.home.scratch() as scratch:
            launch, output = Launch(["true"], scratch), _Watched()
            launch.create_folders()
            command = self._exec(start, launch, quiet=False)
            ending = run_captured(command, output, PROBE_TIMEOUT_S, output.is_unpacking)
        return None if ending.ok and not output.is_unpacking.is_set() else output

    def _unpacked(self, image: Image) -> Path:
        """Where a user may not mount a SIF, it is unpacked once instead of at every start."""
        sif = Path(image.reference)
        # By its checksum, since a SIF may be made again. A user's own may lie anywhere.
        name = f"{sif.stem if image.stack.image else image.stack.name}-{(image.id or '')[-12:]}"
        folder = self.home.folder("images", "apptainer") / f"{name}.unpacked"
        with self.home.exclusive(folder.name, self.progress):
            if is_tree_whole(folder):
                return folder
            if (folder / TREE_SEAL).exists():
                self._report_damage(folder)
            remove_tree(folder)
            if image.recipe:
                lock, fix = image.recipe.lock, "set DLMARKS_HOME to a larger disk"
                require_space(
                    sif.parent, installed_size(lock), "unpacking", fix, installed_files(lock)
                )
            title = f"Unpacking {sif.name}, because it cannot be mounted here"
            with self.progress.task(title), self.home.scratch() as scratch:
                output = Output()
                if not self._unpack(sif, scratch, output):
                    raise output.failure(f"cannot unpack {sif}", self.home.log(folder.name))
                (scratch / "unpacked").rename(folder)
                seal_tree(folder)
        return folder

    def _unpack(self, sif: Path, scratch: Path, output: Output) -> bool:
        """The engine comes second: it fails to start an unsquashfs from an unusual folder."""
        unsquashfs, parts = (
            self.program.helper("unsquashfs"),
            self.program.ask("sif", "list", str(sif)),
        )
        if unsquashfs and (system := re.search(r"(\d+)-\d+ *\|FS \(Squashfs/\*System", parts)):
            options = ["-no-progress", "-no-xattrs", "-offset", system[1], "-dest", "unpacked"]
            if run_captured(Command([unsquashfs, *options, sif], folder=scratch), output).ok:
                return True
            remove_tree(scratch / "unpacked")
        arguments = ["build", "--sandbox", "unpacked", str(sif)]
        return run_captured(self.program.command(arguments, scratch), output).ok

    def _exec(self, start: Start, launch: Launch, *, quiet: bool = True) -> Command:
        # Through the environment, since --env splits values at commas.
        passed = {f"{self.program.brand}ENV_{k}": v for k, v in launch.variables().items()}
        if launch.gpu_uuid:
            # Where a site has --nv use nvidia-container-cli, only these GPUs go in.
            passed[CONTAINER_SELECTING_VARIABLE] = launch.gpu_uuid
        arguments = [*["--quiet"] * quiet, *exec_arguments(start, launch)]
        return self.program.command(arguments, launch.scratch, passed)

    def _sif(self, recipe: Recipe) -> Path:
        return self.home.root / "images" / "apptainer" / f"{recipe.name}.sif"
