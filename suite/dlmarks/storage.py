"""The kind of file system under a folder."""

import re
from contextlib import suppress
from pathlib import Path

_IN_MEMORY = ("tmpfs", "ramfs")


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
