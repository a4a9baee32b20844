"""Podman, through its command line: its Docker socket ignores a request for a GPU."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import at_least
from dlmarks.diagnosis import diagnose, fault_named
from dlmarks.hardware.privileges import has_subordinate_ids
from dlmarks.hardware.vendor import survey_gpus
from dlmarks.home import is_abandoned, require_space
from dlmarks.images.base import BaseUnavailableError
from dlmarks.images.registry import is_on_loopback
from dlmarks.processes import Command, Exit, Output, run_captured
from dlmarks.runtimes import cdi
from dlmarks.runtimes.committing import CommittingRuntime, container_name, digest_among
from dlmarks.runtimes.runtime import (
    HOME_FOLDER,
    OWNER_LABEL,
    SCRATCH_LABEL,
    WORK_FOLDER,
    Image,
    Launch,
    Mount,
    RuntimeUnavailableError,
    as_users_own_image,
    borrow_host_programs,
    pull_failure,
    registry_name,
    run_launch,
    user_name,
)

_FIRST_WITH_CDI = "4.1"
_QUERY_TIMEOUT_S = 300
_COMMON_OPTIONS = (
    *("--network=none", "--pull=never", "--entrypoint="),
    # Podman would pass on the proxy settings, and keep a copy of all output.
    *("--http-proxy=false", "--log-driver=none"),
    # SELinux would deny the mounts, and relabelling would alter the user's files.
    "--security-opt=label=disable",
)


def run_arguments(image: Image, launch: Launch, *, rootless: bool, device: str | None) -> list[str]:
    arguments = [*_COMMON_OPTIONS, "--read-only", f"--shm-size={launch.shared_memory}"]
    # Without root, the container's root is the caller, whose groups may be what opens the GPU.
    arguments += ["--user=0:0" if rootless else f"--user={os.getuid()}:{os.getgid()}"]
    arguments += ["--annotation=run.oci.keep_original_groups=1"] if rootless and device else []
    arguments += [f"--device={name}" for name in device.split(",")] if device else []
    arguments += [f"--workdir={WORK_FOLDER if launch.work else HOME_FOLDER}"]
    for mount in (*launch.mounts(), Mount(launch.scratch / "home", HOME_FOLDER, writable=True)):
        arguments.append(f"--mount={mount.as_option()}")
    variables = {"HOME": HOME_FOLDER, **launch.variables()}
    arguments += [f"--env={name}={value}" for name, value in variables.items()]
    # A container's first process is deaf to its own signals, and --init needs a program that
    # many hosts lack. An image of the user's own may have no shell.
    first = ["sh", "-c", '"$@"; exit $?', "sh"] if image.recipe else []
    return [*arguments, image.id or image.reference, *first, *launch.command]


def cdi_devices(launch: Launch) -> str | None:
    """Their names, separated by commas."""
    names = (cdi.device_name(uuid, cdi.read_specifications()) for uuid in launch.gpu_uuids)
    return ",".join(dict.fromkeys(names)) or None


class Podman(CommittingRuntime):
    name = "podman"
    namespace = "localhost/dlmarks"
    # A commit stages its layer in TMPDIR.
    copies_in_home = 1

    @cached_property
    def _program(self) -> str:
        if program := shutil.which("podman"):
            return program
        raise RuntimeUnavailableError(
            "podman is not on the PATH", fix="install Podman 4.1 or later"
        )

    @cached_property
    def _info(self) -> dict[str, Any]:
        done = self._ask("info", "--format=json")
        if done.returncode:
            raise _unavailable("Podman does not start", done.stderr)
        return dict(json.loads(done.stdout))

    def check(self, *, needs_gpu: bool) -> str:
        version = self._info["version"]["Version"]
        if self._info["host"].get("serviceIsRemote"):
            raise RuntimeUnavailableError(
                "Podman is set up to use a remote service",
                cause="that can see neither this machine's GPU nor its files",
                fix="unset CONTAINER_HOST, or run dlmarks on the service's machine",
            )
        self._check_starting()
        if needs_gpu and not at_least(version.partition("-")[0], _FIRST_WITH_CDI):
            raise RuntimeUnavailableError(
                f"Podman {version} cannot pass a GPU to a container",
                fix=f"update it to {_FIRST_WITH_CDI} or later, or use --runtime apptainer",
            )
        if needs_gpu:
            cdi.require_current(cdi.read_specifications(), survey_gpus().driver)
            cdi.require_readable(cdi.read_specifications(), version.partition("-")[0])
        return f"Podman {version}"

    def _check_starting(self) -> None:
        """Podman is often installed where it cannot work, and `podman info` does not show it."""
        with self.home.scratch() as scratch:
            root = scratch / "root"
            mounts = [f"--volume={folder}:{folder}:ro" for folder in borrow_host_programs(root)]
            options = ["--rm", "--network=none", "--security-opt=label=disable", *mounts]
            done = self._ask("run", *options, "--rootfs", str(root), "/bin/true")
        if done.returncode:
            raise _unavailable("Podman cannot start a container", done.stderr)

    def glance(self) -> set[str] | None:
        """By our notes, since asking Podman anything sets up its storage."""
        if not shutil.which("podman"):
            return None
        notes = self.home.root.glob("images/podman/*")
        return {note.name for note in notes if not note.name.startswith("base-")}

    def check_building(self) -> None:
        # A subordinate range may also come from a directory service, which only Podman knows of.
        mapped = self._info["host"].get("idMappings", {}).get("uidmap") or ()
        if len(mapped) < 2 and not has_subordinate_ids(user_name()):
            fault = fault_named("no-subuid")
            raise BaseUnavailableError(
                "Podman cannot build without root here", cause=fault.cause, fix=fault.fix
            )

    def _inspect(self, name: str) -> tuple[str, dict[str, str]] | None:
        found = self._facts_of(name)
        return (f"sha256:{found['Id']}", found.get("Labels") or {}) if found else None

    def _facts_of(self, name: str) -> dict[str, Any]:
        done = self._ask("image", "inspect", name)
        return dict(json.loads(done.stdout)[0]) if done.returncode == 0 else {}

    def adopt(self, stack: Stack, reference: str) -> Image:
        name = registry_name(reference, "Podman")
        with as_users_own_image(), self._pulling(name):
            digest = self.pull(name)
        return Image(stack, name, f"sha256:{self._facts_of(name)['Id']}", registry_digest=digest)

    def pull(self, reference: str) -> str | None:
        output, plain = Output(), ["--tls-verify=false"] if is_on_loopback(reference) else []
        command = self._command("pull", *plain, reference, temporary=self.home.folder("tmp"))
        if not self._facts_of(reference) and not run_captured(command, output).ok:
            raise pull_failure("Podman", reference, output.last_lines())
        digests = self._facts_of(reference).get("RepoDigests") or ()
        # Podman gives an image that was built here a digest too, which no registry knows.
        return digest_among([d for d in digests if not d.startswith("localhost/")], reference)

    @property
    def storage(self) -> Path:
        return Path(self._info["store"]["graphRoot"])

    def require_storage(self, size: int) -> None:
        fix = "remove images with `podman image prune --all`, or move graphroot in storage.conf"
        require_space(self.storage, size, "building", fix)

    def _import(self, archive: Path, tag: str) -> None:
        # By its name alone, since Podman reads a colon in a path as a tag.
        command = self._command("import", archive.name, tag, temporary=archive.parent)
        output = Output()
        if not run_captured(replace(command, folder=archive.parent), output).ok:
            raise output.failure("Podman cannot import the base", self.home.log("base"))

    def _run_and_commit(
        self,
        base: str,
        command: Sequence[str],
        mount: Mount,
        settings: list[str],
        tag: str,
        output: Output,
    ) -> bool:
        name = container_name()
        install = ["run", f"--name={name}", *_COMMON_OPTIONS, *self._label_options(mount.source)]
        install += ["--user=0:0", f"--mount={mount.as_option()}", base, *command]
        commit = ["commit", *(f"--change={line}" for line in settings), name, tag]
        try:
            return (
                run_captured(self._command(*install), output).ok
                and run_captured(self._command(*commit, temporary=mount.source), output).ok
            )
        finally:
            self._remove(name)

    def sweep(self) -> None:
        done = self._ask(
            "ps", "--all", "--format=json", f"--filter=label={OWNER_LABEL}={self._owner}"
        )
        for found in json.loads(done.stdout) if done.returncode == 0 else ():
            if is_abandoned(Path(found["Labels"][SCRATCH_LABEL])):
                self._remove(found["Id"])

    def run(self, image: Image, launch: Launch, output: Output | None) -> Exit:
        name = container_name()
        arguments = [
            *("run", f"--name={name}", *([] if output else ["--interactive"])),
            *self._label_options(launch.scratch),
            *run_arguments(
                image,
                launch,
                rootless=self._info["host"]["security"]["rootless"],
                device=cdi_devices(launch),
            ),
        ]
        try:
            return run_launch(self._command(*arguments), launch, output)
        finally:
            # A container outlives the podman that started it.
            self._remove(name)

    def _label_options(self, scratch: Path) -> list[str]:
        return [f"--label={name}={value}" for name, value in self._labels_of(scratch).items()]

    def _remove(self, container: str) -> None:
        self._ask("kill", container)
        self._ask("rm", "--force", container)

    def _command(self, *arguments: str, temporary: Path | None = None) -> Command:
        environment = dict(os.environ)
        if temporary:
            environment["TMPDIR"] = str(temporary)
            if self._info["host"]["security"]["rootless"]:
                # In a batch job, Podman would otherwise move its run-time state to TMPDIR too.
                state = Path(self._info["store"]["runRoot"]).parent
                environment.setdefault("XDG_RUNTIME_DIR", str(state))
        return Command([self._program, *arguments], environment)

    def _ask(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        command = self._command(*arguments)
        try:
            return subprocess.run(
                command.argv,
                env=command.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_QUERY_TIMEOUT_S,
                check=False,
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RuntimeUnavailableError(
                f"`podman {arguments[0]}` does not answer",
                cause=str(error),
                fix="run `podman info`",
            ) from error


def _unavailable(seen: str, complaint: str) -> RuntimeUnavailableError:
    fault = diagnose(complaint)
    fix = fault.fix if fault else "show this to your administrator, or use --runtime apptainer"
    return RuntimeUnavailableError(seen, cause=complaint.strip().rpartition("\n")[2], fix=fix)
