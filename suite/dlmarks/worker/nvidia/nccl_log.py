"""What NCCL's log says of the way that its data take. It has no call that would tell."""

import os
import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Optional

_NETWORK = re.compile(r"NCCL INFO Using network (.+)")
# As in `via P2P/CUMEM`, `via SHM/direct/direct` and `via NET/IB/0/GDRDMA`.
_ROUTE = re.compile(r"NCCL INFO .* via (P2P|SHM|NET/[^/\n]+)(\S*)")


def divert(rank: int) -> Path:
    """Call it before NCCL starts."""
    path = Path(tempfile.gettempdir(), f"nccl-{rank}.log")
    os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=str(path).replace("%", "%%"))
    os.environ.pop("NCCL_DEBUG_SUBSYS", None)
    return path


@contextmanager
def shown(log: Optional[Path]) -> Iterator[None]:
    """Adds it to the worker's output afterwards, which the run keeps."""
    try:
        yield
    finally:
        if log:
            sys.stderr.write(_text(log))


def network(log: Path) -> Optional[str]:
    """Such as IB or Socket; a plugin has a name of its own."""
    found = _NETWORK.search(_text(log))
    return found.group(1).strip() if found else None


def transport(log: Path) -> Optional[str]:
    routes = {
        route + (" with GPUDirect" if "GDRDMA" in rest else "")
        for route, rest in _ROUTE.findall(_text(log))
    }
    return ", ".join(sorted(routes)) + " (NCCL)" if routes else None


def _text(log: Path) -> str:
    return log.read_text(errors="replace") if log.exists() else ""
