"""What the kernel tells any user of the host's memory and InfiniBand ports."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dlmarks.results.health import Counters, Port

ROOT = Path("/")


def read_line(path: Path) -> str:
    """Empty if it cannot be read, as many files of /sys cannot."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def infiniband_ports(root: Path = ROOT) -> list[Port]:
    """Without those that are set to Ethernet."""
    ports = []
    for folder in sorted(root.glob("sys/class/infiniband/*/ports/*")):
        if read_line(folder / "link_layer") == "InfiniBand":
            rate = re.match(r"\d+(\.\d+)?", read_line(folder / "rate"))
            ports.append(
                Port(
                    name=f"{folder.parents[1].name}:{folder.name}",
                    is_active=read_line(folder / "state").endswith(": ACTIVE"),
                    is_linked=read_line(folder / "phys_state").endswith(": LinkUp"),
                    gbit_per_s=float(rate[0]) if rate else None,
                )
            )
    return ports


def memory_errors(root: Path = ROOT) -> Counters | None:
    """From EDAC. None on a host without ECC memory, and in most virtual machines."""
    controllers = list(root.glob("sys/devices/system/edac/mc/mc[0-9]*"))
    with suppress(ValueError):
        corrected, uncorrected = (
            sum(int(read_line(folder / name)) for folder in controllers)
            for name in ("ce_count", "ue_count")
        )
        if controllers:
            return Counters(time=time.time(), corrected=corrected, uncorrected=uncorrected)
    return None


def total_memory(root: Path = ROOT) -> int | None:
    return _from_meminfo("MemTotal", root)


def free_memory(root: Path = ROOT) -> int:
    """What this process may still take, also within its job's cgroup."""
    return min([_from_meminfo("MemAvailable", root) or 0, *_cgroup_limits(root)])


def whole_memory(root: Path = ROOT) -> int:
    """The host's, or what a cgroup allows this process. 0 is unknown."""
    return min([total_memory(root) or 0, *_cgroup_limits(root)])


def _from_meminfo(name: str, root: Path) -> int | None:
    found = re.search(rf"^{name}:\s*(\d+) kB", read_line(root / "proc/meminfo"), re.MULTILINE)
    return 1024 * int(found[1]) if found else None


def _cgroup_limits(root: Path) -> Iterator[int]:
    for line in read_line(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            relative = Path(group.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for ancestor in (relative, *relative.parents):
                limit = read_line(root / "sys/fs/cgroup" / controllers / ancestor / name)
                yield from [int(limit)] if limit.isdecimal() else ()
