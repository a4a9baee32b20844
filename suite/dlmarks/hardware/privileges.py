"""What this user may do without root."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path


def has_subordinate_ids(user: str, table: Path = Path("/etc/subuid")) -> bool:
    """Rootless Podman needs them. Root needs none."""
    with suppress(OSError):
        owners = {line.partition(":")[0] for line in table.read_text().splitlines()}
        if owners & {user, str(os.getuid())}:
            return True
    return os.getuid() == 0


def may_create_user_namespaces() -> bool | None:
    """None where there is no `unshare` to try it with."""
    if not shutil.which("unshare"):
        return None
    command = ["unshare", "--user", "--map-root-user", "true"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
