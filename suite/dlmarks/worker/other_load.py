"""The CPU time that other processes take from a case while it is timed.

A container hides those processes, but its /proc/stat is the host's. So their time is what the
case's cores were busy for, less what the case itself used.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable, List, NamedTuple, Optional, Sequence, Set

from .messages import Job, OtherLoad
from .process_tree import cpu_ticks_of_tree

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")
# The columns of a CPU in /proc/stat: user, nice and system; idle, iowait, irq, softirq and steal.
_BUSY, _NOT_BUSY = slice(1, 4), slice(4, 9)


class Counters(NamedTuple):
    """In seconds."""

    wall: float
    busy: float
    not_busy: float
    own: float
    # For which the case's threads were ready to run, and had no CPU.
    waited: float


class LoadMeter:
    def __init__(self, cpus: Sequence[int], on_gpu: bool) -> None:
        """To be made before any rank is forked, so that all ranks count as the case's own."""
        self._root = os.getpid()
        self._cpus = _with_siblings(cpus)
        self._cores = 1 if on_gpu else len(cpus)
        self._on_gpu = on_gpu
        self._start: Optional[Counters] = None

    def start(self) -> None:
        self._start = self._read()

    def stop(self) -> Optional[OtherLoad]:
        """None where the kernel does not say."""
        start, end = self._start, self._read()
        if not (start and end):
            return None
        spent = Counters(*(after - before for before, after in zip(start, end)))
        cpu_s = others_seconds(spent, len(self._cpus), self._on_gpu)
        return OtherLoad(cpu_s=round(cpu_s, 3), wall_s=round(spent.wall, 3), cores=self._cores)

    def _read(self) -> Optional[Counters]:
        with suppress(OSError, ValueError):
            tree, names = cpu_ticks_of_tree(self._root), {f"cpu{cpu}" for cpu in self._cpus}
            rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
            rows = [row for row in rows if row[0] in names]
            if len(rows) == len(names):
                return Counters(
                    time.monotonic(),
                    _TICK_S * sum(int(ticks) for row in rows for ticks in row[_BUSY]),
                    _TICK_S * sum(int(ticks) for row in rows for ticks in row[_NOT_BUSY]),
                    _TICK_S * sum(tree.values()),
                    _waited_seconds(tree) if self._on_gpu else 0,
                )
        return None


# The worker's own, from before any rank is forked.
_meters: List[LoadMeter] = []


def watch_cores_of(job: Job) -> None:
    _meters[:] = [LoadMeter(job["cpus"], on_gpu=job.get("device") == "gpu")]


def job_meter() -> Optional[LoadMeter]:
    return _meters[0] if _meters else None


def others_seconds(spent: Counters, cpus: int, on_gpu: bool) -> float:
    # The kernel only samples the busy time, and a sandbox may count no idle time.
    busy = min(spent.busy, cpus * spent.wall - spent.not_busy)
    others = busy - spent.own
    # A GPU's case may run on any core, so other work matters only as far as it had to wait.
    return max(min(others, spent.waited) if on_gpu else others, 0)


def _waited_seconds(pids: Iterable[int]) -> float:
    nanoseconds = 0
    for pid in pids:
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with suppress(OSError):
                    nanoseconds += int((thread / "schedstat").read_text().split()[1])
    return nanoseconds / 1e9


def _with_siblings(cpus: Sequence[int]) -> Set[int]:
    """Work on a core's other hardware thread slows the case too."""
    found = set(cpus)
    for cpu in cpus:
        with suppress(OSError, ValueError):
            path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
            for span in path.read_text().split(","):
                first, _, last = span.partition("-")
                found.update(range(int(first), int(last or first) + 1))
    return found
