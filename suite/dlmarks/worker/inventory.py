"""Finding an environment's GPU libraries and compiler, without importing its framework."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

from .fat_binaries import bundles_in


def take_inventory(patterns: Dict[str, List[str]]) -> Dict[str, Any]:
    """`patterns` gives each part's files, relative to a folder on Python's path."""
    libraries = {
        part: {path.name: bundles_in(path) for path in find_libraries(globs)}
        for part, globs in patterns.items()
    }
    ptxas = next(_files(["nvidia/*/bin/ptxas", "../../../bin/ptxas"]), None)
    return {"libraries": libraries, "ptxas": _compiler_targets(ptxas) if ptxas else None}


def find_libraries(globs: List[str]) -> List[Path]:
    return list(_files(globs)) or _on_system(globs)


def _files(globs: List[str]) -> Iterator[Path]:
    found = (path for folder in sys.path for glob in globs for path in Path(folder).glob(glob))
    return iter(sorted({path.resolve() for path in found if path.is_file()}))


def _on_system(globs: List[str]) -> List[Path]:
    """A site's module or a vendor's image keeps NVIDIA's libraries where the loader looks."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    folders += ["/usr/local/cuda/lib64", f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64"]
    names = {Path(glob).name for glob in globs}
    for folder in filter(None, folders):
        found = {path.resolve() for name in names for path in Path(folder).glob(name)}
        if found:
            return sorted(found)
    return []


def _compiler_targets(ptxas: Path) -> Optional[List[int]]:
    try:
        text = subprocess.check_output([str(ptxas), "--help"], timeout=60).decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return None
    return sorted({int(number) for number in re.findall(r"'sm_(\d+)'", text)})
