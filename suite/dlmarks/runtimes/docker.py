"""Docker, through its SDK."""

import io
import os
import re
import signal
import socket
import sys
import tarfile
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
import requests
from docker import auth
from docker.credentials import StoreError
from docker.errors import DockerException, NotFound
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig
from docker.types import Mount as DockerMount

from dlmarks.catalog.stack import Stack
from dlmarks.diagnosis import diagnose
from dlmarks.errors import DlmarksError
from dlmarks.home import is_abandoned, require_space
from dlmarks.images.base import BaseUnavailableError
from dlmarks.images.registry import repository_of
from dlmarks.processes import Deadline, Exit, Output, kernel_oom_kills, was_oom_killed
from dlmarks.runtimes.committing import CommittingRuntime, container_name, digest_among
from dlmarks.runtimes.docker_streams import attach, forward_stdin
from dlmarks.runtimes.runtime import (
    HOME_FOLDER,
    IN_FOLDER,
    OWNER_LABEL,
    SCRATCH_LABEL,
    WORK_FOLDER,
    Image,
    Launch,
    Mount,
    RuntimeUnavailableError,
    as_users_own_image,
    pull_failure,
    registry_name,
)

_ENGINE_ERRORS = (DockerException, requests.RequestException)
_TOOLKIT_FIX = "check the toolkit with `nvidia-container-cli info`, or use --runtime apptainer"
# Committing a layer of several gigabytes keeps the daemon silent for minutes.
_DAEMON_TIMEOUT_S = 3600
_REMOVAL_WAIT_S = 30
_POLL_S = 0.2
_COMMON_OPTIONS: dict[str, Any] = {
    # As under `apptainer exec`, an image's own entry point has no say.
    "entrypoint": [""],
    "network_mode": "none",
    # SELinux would deny the mounts, and relabelling would alter the user's files.
    "security_opt": ["label=disable"],
    # Output is read from the stream, so that a flood never reaches the daemon's disk.
    "log_config": LogConfig(type="none"),
    "use_config_proxy": False,
}


def container_options(image: Image, launch: Launch, *, rootless: bool) -> dict[str, Any]:
    mounts = [*launch.mounts(), Mount(launch.scratch / "home", HOME_FOLDER, writable=True)]
    return _COMMON_OPTIONS | {
        "image": image.id,
        "command": list(launch.command),
        "environment": {"HOME": HOME_FOLDER, **launch.variables()},
        "working_dir": WORK_FOLDER if launch.work else HOME_FOLDER,
        "mounts": list(map(_bind, mounts)),
        # A rootless daemon maps the container's root to the caller.
        "user": "0:0" if rootless else f"{os.getuid()}:{os.getgid()}",
        # One of the caller's other groups may be what opens the GPU, or the folder of a script.
        "group_add": [] if rootless else sorted(map(str, set(os.getgroups()))),
        "device_requests": [_gpu_request(*launch.gpu_uuids)] if launch.gpu_uuid else [],
        "init": True,
        "read_only": True,
        "shm_size": launch.shared_memory,
    }


def _bind(mount: Mount) -> DockerMount:
    return DockerMount(mount.target, str(mount.source), "bind", read_only=not mount.writable)


def _gpu_request(*uuids: str) -> DeviceRequest:
    return DeviceRequest(device_ids=list(uuids), capabilities=[["gpu"]])


class Docker(CommittingRuntime):
    name = "docker"
    namespace = "dlmarks"
    copies_in_home = 0

    @cached_property
    def _client(self) -> docker.DockerClient:
        # The version is asked first and briefly, so that a hung daemon is noticed quickly.
        with_short_wait = docker.from_env(timeout=10)
        version = with_short_wait.api.api_version
        with_short_wait.close()
        return docker.from_env(version=version, timeout=_DAEMON_TIMEOUT_S)

    @cached_property
    def _info(self) -> dict[str, Any]:
        return dict(self._client.info())

    def check(self, *, needs_gpu: bool) -> str:
        address = os.environ.get("DOCKER_HOST", "")
        if address and not address.startswith("unix:"):
            raise RuntimeUnavailableError(
                "DOCKER_HOST does not name a local socket",
                cause="a remote daemon can see neither this machine's GPU nor its files",
                fix="run dlmarks on the daemon's machine",
            )
        try:
            version = self._info["ServerVersion"]
            if needs_gpu:
                self._check_gpu_support()
        except _ENGINE_ERRORS as error:
            if "Permission" in str(error):
                raise RuntimeUnavailableError(
                    "you may not use the Docker daemon's socket",
                    fix="join the docker group and log in again, or use --runtime apptainer",
                ) from error
            raise RuntimeUnavailableError(
                f"no Docker daemon answers at {address or 'the default socket'}",
                fix="install Docker and start its daemon",
            ) from error
        return f"Docker {version}"

    def glance(self) -> set[str] | None:
        try:
            self.check(needs_gpu=False)
            images = self._client.api.images(f"{self.namespace}/*")
        except (RuntimeUnavailableError, *_ENGINE_ERRORS):
            return None
        tags = (tag for image in images for tag in image["RepoTags"] or ())
        return {
            tag.removeprefix(f"{self.namespace}/").replace(":", "-")
            for tag in tags
            if "/base:" not in tag
        }

    def _check_gpu_support(self) -> None:
        """Starts an empty image with a GPU request: only the reason for its failure counts."""
        if any("Podman" in part["Name"] for part in self._client.version().get("Components", [])):
            raise RuntimeUnavailableError(
                "the Docker socket is Podman's, which ignores a request for a GPU",
                fix="use --runtime podman",
            )
        try:
            self._start_nothing(device_requests=[DeviceRequest(count=-1, capabilities=[["gpu"]])])
        except docker.errors.APIError as error:
            if fault := diagnose(str(error)):
                raise RuntimeUnavailableError(
                    "Docker cannot pass a GPU to a container", cause=fault.cause, fix=fault.fix
                ) from error
            if any(sign in str(error) for sign in ("initialization error", "bpf_prog_query")):
                raise RuntimeUnavailableError(
                    "the NVIDIA Container Toolkit fails to start",
                    cause=str(error.explanation),
                    fix=_TOOLKIT_FIX,
                ) from error

    def check_building(self) -> None:
        with self.home.scratch() as scratch, _engine_errors():
            try:
                (scratch / "in").mkdir()
                self._start_nothing(
                    mounts=[_bind(Mount(scratch / "in", IN_FOLDER, writable=False))]
                )
            except docker.errors.APIError as error:
                if re.search(r"mount (config|source)|error mounting", str(error)):
                    raise BaseUnavailableError(
                        f"the Docker daemon cannot mount folders from {self.home.root}",
                        cause=f"{error.explanation}\nThat is usual on NFS, which shuts out root.",
                        fix="put DLMARKS_HOME on a local disk, or use --runtime apptainer",
                    ) from error

    def _start_nothing(self, **options: Any) -> None:
        """Always fails, for lack of a program if for nothing else."""
        empty, tag = io.BytesIO(), uuid.uuid4().hex
        tarfile.open(fileobj=empty, mode="w").close()
        self._client.api.import_image_from_data(empty.getvalue(), "dlmarks/probe", tag)
        options |= _COMMON_OPTIONS | {"image": f"dlmarks/probe:{tag}", "command": ["/none"]}
        try:
            with self._container(options) as container:
                container.start()
        finally:
            self._client.images.remove(f"dlmarks/probe:{tag}", force=True)

    def _inspect(self, name: str) -> tuple[str, dict[str, str]] | None:
        with _engine_errors(), suppress(NotFound):
            found = self._client.images.get(name)
            return str(found.id), found.labels
        return None

    def adopt(self, stack: Stack, reference: str) -> Image:
        name = registry_name(reference, "Docker")
        with as_users_own_image(), _engine_errors():
            with self._pulling(name):
                digest = self.pull(name)
            return Image(stack, name, self._client.images.get(name).id, registry_digest=digest)

    def pull(self, reference: str) -> str | None:
        try:
            if not self._inspect(reference):
                self._client.images.pull(reference, auth_config=self._credentials(reference))
            return digest_among(self._client.images.get(reference).attrs["RepoDigests"], reference)
        except _ENGINE_ERRORS as error:
            cause = str(getattr(error, "explanation", None) or error)
            raise pull_failure("Docker", reference, cause) from error

    def _credentials(self, reference: str) -> dict[str, Any]:
        """A public image needs none, so a credential helper that is gone must not stop its pull."""
        registry, _ = auth.resolve_repository_name(repository_of(reference))
        with suppress(DockerException, StoreError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return dict(auth.load_config().resolve_authconfig(registry) or {})
        return {}

    @property
    def storage(self) -> Path:
        return Path(self._info["DockerRootDir"])

    def require_storage(self, size: int) -> None:
        fix = "remove images with `docker image prune --all`, or move the daemon's data-root"
        with suppress(OSError):  # the daemon's folder may be hidden from us
            require_space(self.storage, size, "building", fix)

    def _import(self, archive: Path, tag: str) -> None:
        with _engine_errors(), archive.open("rb") as file:
            self._client.api.import_image_from_data(file, *tag.split(":"))

    def _run_and_commit(
        self,
        base: str,
        command: Sequence[str],
        mount: Mount,
        settings: list[str],
        tag: str,
        output: Output,
    ) -> bool:
        options = _COMMON_OPTIONS | {"image": base, "command": command, "user": "0:0"}
        options |= {"mounts": [_bind(mount)], "labels": self._labels_of(mount.source)}
        with _engine_errors(), self._container(options) as container:
            if is_installed := self._follow(container, output, Deadline(None)).ok:
                container.commit(*tag.split(":"), changes=settings)
        return is_installed

    def _remove_containers(self, label: str) -> None:
        """Waits for those that the daemon is removing already, since they pin their images."""
        deadline = time.monotonic() + _REMOVAL_WAIT_S
        while time.monotonic() < deadline and (
            found := self._client.api.containers(all=True, filters={"label": label})
        ):
            try:
                self._client.api.remove_container(found[0]["Id"], force=True)
            except docker.errors.APIError:
                time.sleep(0.2)

    def sweep(self) -> None:
        label = f"{OWNER_LABEL}={self._owner}"
        with _engine_errors():
            for found in self._client.api.containers(all=True, filters={"label": label}):
                scratch = found["Labels"].get(SCRATCH_LABEL)
                if scratch and is_abandoned(Path(scratch)):
                    self._remove_containers(f"{SCRATCH_LABEL}={scratch}")

    def run(self, image: Image, launch: Launch, output: Output | None) -> Exit:
        with _engine_errors():
            rootless = "name=rootless" in self._info.get("SecurityOptions", [])
            options = container_options(image, launch, rootless=rootless)
            options["labels"] = self._labels_of(launch.scratch)
            options["stdin_open"] = output is None
            with self._container(options) as container:
                return self._follow(container, output, Deadline(launch.timeout_s, launch.stop))

    def _follow(self, container: Container, output: Output | None, deadline: Deadline) -> Exit:
        timed_out, ended = threading.Event(), threading.Event()
        kills_before = kernel_oom_kills()

        def stop_when_due(connection: socket.socket) -> None:
            while not deadline.has_passed():
                if ended.wait(_POLL_S):
                    return
            timed_out.set()
            # A container that is stuck on a dead GPU outlives the kill and keeps its stream open.
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)

        with attach(container, with_stdin=output is None) as (connection, frames):
            container.start()
            threading.Thread(target=stop_when_due, args=(connection,), daemon=True).start()
            try:
                if not output:
                    forward_stdin(connection)
                for is_error, data in frames:
                    if output:
                        output.write(data)
                    else:
                        stream = sys.stderr if is_error else sys.stdout
                        stream.buffer.write(data)
                        stream.buffer.flush()
            finally:
                ended.set()
        if timed_out.is_set():
            return Exit(128 + signal.SIGKILL, timed_out=True)
        code = container.wait()["StatusCode"]
        container.reload()
        # Docker's own flag may miss a kill for the whole host's lack of memory.
        out_of_memory = container.attrs["State"]["OOMKilled"] or was_oom_killed(code, kills_before)
        return Exit(code, out_of_memory=out_of_memory)

    @contextmanager
    def _container(self, options: dict[str, Any]) -> Iterator[Container]:
        name = container_name()
        try:
            yield self._client.containers.create(name=name, **options)
        finally:
            with suppress(*_ENGINE_ERRORS):
                self._client.api.remove_container(name, force=True)


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except _ENGINE_ERRORS as error:
        seen = f"Docker failed: {getattr(error, 'explanation', None) or error}"
        if fault := diagnose(seen):
            raise DlmarksError(seen, cause=fault.cause, fix=fault.fix) from error
        general = "check that the daemon is running and has free disk space"
        raise DlmarksError(seen, fix=_TOOLKIT_FIX if "nvidia" in seen else general) from error
