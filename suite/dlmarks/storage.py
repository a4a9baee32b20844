"""The file system under a folder."""

import os
import re
from contextlib import suppress
from pathlib import Path

_IN_MEMORY = ("tmpfs", "ramfs")
_SHARED = ("nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "panfs", "wekafs", "dvs", "cifs")


def file_system_of(folder: Path, mounts: Path = Path("/proc/self/mounts")) -> str | None:
    kinds = {}
    with suppress(OSError):
        for line in mounts.read_text(errors="surrogateescape").splitlines():
            _, point, kind, *_ = line.split(" ")
            kinds[Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point))] = kind
    real = folder.resolve()
    return next((kinds[path] for path in (real, *real.parents) if path in kinds), None)


def is_in_memory(folder: Path) -> bool:
    return file_system_of(folder) in _IN_MEMORY


def is_shared(folder: Path) -> bool:
    """Such file systems have quotas, which their figures of free space do not show."""
    return file_system_of(folder) in _SHARED


def free_inodes(folder: Path) -> int | None:
    """None where the file system sets no limit."""
    figures = os.statvfs(folder)
    return figures.f_favail if figures.f_files else None
