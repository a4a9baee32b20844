"""Finding an environment's GPU libraries and compiler, without importing its framework."""

import re
import subprocess
from pathlib import Path
from typing import Dict, List, Optional

from ..channel import Channel
from ..messages import Job
from ..nvidia.fat_binaries import bundles_in
from ..nvidia.libraries import files_on_path, find_libraries


class InventoryJob(Job):
    # Each part's files, relative to a folder on Python's path.
    patterns: Dict[str, List[str]]


def run(job: InventoryJob, channel: Channel) -> None:
    libraries = {
        part: {path.name: bundles_in(path) for path in find_libraries(globs)}
        for part, globs in job["patterns"].items()
    }
    ptxas = next(files_on_path(["nvidia/*/bin/ptxas", "../../../bin/ptxas"]), None)
    inventory = {"libraries": libraries, "ptxas": _compiler_targets(ptxas) if ptxas else None}
    channel.send(status="verified", inventory=inventory)


def _compiler_targets(ptxas: Path) -> Optional[List[int]]:
    try:
        text = subprocess.check_output([str(ptxas), "--help"], timeout=60).decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return None
    return sorted({int(number) for number in re.findall(r"'sm_(\d+)'", text)})
