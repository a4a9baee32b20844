"""The Container Device Interface specifications through which Podman reaches NVIDIA's GPUs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from dlmarks.catalog.versions import at_least
from dlmarks.diagnosis import CDI_FIX
from dlmarks.hardware.vendor import CDI_KIND
from dlmarks.runtimes.runtime import RuntimeUnavailableError

FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))
# The first Podman that reads each version, by the library that its releases were built with.
_FIRST_PODMAN = {"0.7.0": "5.1", "0.6.0": "4.9"}


@dataclass(frozen=True)
class Specification:
    path: Path
    devices: tuple[str, ...]
    host_files: tuple[Path, ...]
    version: str


def read_specifications() -> list[Specification]:
    """NVIDIA's, in rising order of priority. One that cannot be read is of no use to Podman."""
    found = []
    paths = (path for folder in FOLDERS for path in sorted(folder.glob("*")))
    for path in (path for path in paths if path.suffix in (".json", ".yaml")):
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
            document = yaml.safe_load(path.read_bytes())
            if document["kind"] == CDI_KIND:
                names = tuple(str(device["name"]) for device in document["devices"])
                files, version = tuple(_mounted_files(document)), str(document["cdiVersion"])
                found.append(Specification(path, names, files, version))
    return found


def _mounted_files(document: dict[str, Any]) -> Iterator[Path]:
    for mount in (document.get("containerEdits") or {}).get("mounts") or ():
        yield Path(mount["hostPath"])


def require_current(specifications: Sequence[Specification], driver: str | None) -> None:
    if not specifications:
        raise RuntimeUnavailableError(
            "Podman cannot pass a GPU to a container",
            cause=f"no CDI specification for {CDI_KIND} is in {' or '.join(map(str, FOLDERS))}",
            fix=f"install nvidia-container-toolkit, then {CDI_FIX}",
        )
    in_force = specifications[-1]
    for file in in_force.host_files:
        made_for = re.fullmatch(r"libcuda\.so\.(\d+\.[\d.]+)", file.name)
        if made_for and driver and made_for[1] != driver:
            cause = f"it was made for driver {made_for[1]}, and this machine has {driver}"
        elif not file.exists():
            cause = f"it names {file}, which is gone, as after a driver update"
        else:
            continue
        raise RuntimeUnavailableError(
            f"the CDI specification {in_force.path} is out of date",
            cause=cause,
            fix=f"as root, run `nvidia-ctk cdi generate --output={in_force.path}`",
        )


def require_readable(specifications: Sequence[Specification], podman: str) -> None:
    """Podman passes over a specification that is too new, and then finds no GPU."""
    in_force = specifications[-1]
    for version, first in _FIRST_PODMAN.items():
        if at_least(in_force.version, version) and not at_least(podman, first):
            raise RuntimeUnavailableError(
                f"Podman {podman} cannot read the CDI specification {in_force.path}",
                cause=f"its cdiVersion is {in_force.version}, which needs Podman {first} or later",
                fix="update Podman, make the file with an older NVIDIA Container Toolkit, or use "
                "--runtime apptainer",
            )


def device_name(uuid: str, specifications: Sequence[Specification]) -> str:
    """Older toolkits list no UUIDs, and their indices are not a job's.

    Then every GPU goes in, and CUDA_VISIBLE_DEVICES chooses.
    """
    is_listed = any(uuid in specification.devices for specification in specifications)
    return f"{CDI_KIND}={uuid if is_listed else 'all'}"
