"""The processes below one process, as /proc shows them."""

from contextlib import suppress
from pathlib import Path
from typing import Dict, List

# Of /proc/PID/stat, counted from the field after the name.
_PARENT, _TIMES = 1, slice(11, 15)


def cpu_ticks_of_tree(root: int) -> Dict[int, int]:
    """Of `root` and each descendant. Each one's includes the children that it has waited for."""
    children: Dict[int, List[int]] = {}
    ticks = {}
    for pid in (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()):
        with suppress(OSError, IndexError):  # it has ended meanwhile
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(fields[_PARENT]), []).append(pid)
            ticks[pid] = sum(map(int, fields[_TIMES]))
    tree = [root]
    for pid in tree:
        tree.extend(children.pop(pid, ()))
    return {pid: ticks.get(pid, 0) for pid in tree}
