"""The CPU, and how much of it this process may use."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_STEAL_COLUMN = 8


@dataclass(frozen=True)
class Cpu:
    model: str
    # The logical CPUs we may run on: one of each core first, then their SMT siblings.
    allowed: tuple[int, ...]
    allowed_cores: int
    node_cores: int
    quota: float | None

    @property
    def max_threads(self) -> int:
        return min(len(self.allowed), max(1, int(self.quota or len(self.allowed))))

    @property
    def default_threads(self) -> int:
        return min(self.allowed_cores, self.max_threads)


def detect_cpu(root: Path = Path("/"), affinity: set[int] | None = None) -> Cpu:
    cores = {}
    for path in (root / "sys/devices/system/cpu").glob("cpu*/topology/thread_siblings_list"):
        with suppress(OSError, ValueError):
            cores[int(path.parents[1].name[3:])] = path.read_text().strip()
    allowed = sorted(affinity or os.sched_getaffinity(0))
    first_of_core: dict[str, int] = {}
    for cpu in allowed:
        first_of_core.setdefault(cores.get(cpu, f"unknown {cpu}"), cpu)
    firsts = list(first_of_core.values())
    return Cpu(
        model=_model(root),
        allowed=(*firsts, *sorted(set(allowed) - set(firsts))),
        allowed_cores=len(firsts),
        node_cores=max(len(set(cores.values())), len(firsts)),
        quota=min(_quotas(root), default=None),
    )


def stolen_seconds(cpus: Sequence[int], root: Path = Path("/")) -> float:
    """How long, on average, a hypervisor has kept each of these CPUs from running since boot."""
    names = {f"cpu{cpu}" for cpu in cpus}
    with suppress(OSError, IndexError):
        rows = [line.split() for line in (root / "proc/stat").read_text().splitlines()]
        ticks = sum(int(row[_STEAL_COLUMN]) for row in rows if row[0] in names)
        return ticks / os.sysconf("SC_CLK_TCK") / len(names)
    return 0


def _model(root: Path) -> str:
    with suppress(OSError):
        text = (root / "proc/cpuinfo").read_text(errors="replace")
        if found := re.search(r"^model name\s*:(.+)$", text, re.MULTILINE):
            return " ".join(found[1].split())
    return platform.machine()


def _quotas(root: Path) -> Iterator[float]:
    """A cgroup's CPU quota shows in neither the CPU count nor the affinity mask."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for ancestor in (relative, *relative.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            with suppress(OSError, ValueError):  # "max" means no quota
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                if quota > 0:
                    yield quota / period
