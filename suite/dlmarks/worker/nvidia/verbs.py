"""InfiniBand's library, without which NCCL falls back to sockets and says nothing."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path

VERBS = "libibverbs.so.1"


def load_verbs() -> bool:
    """NCCL asks for it by name alone, which finds the stack's own copy once that is loaded."""
    for candidate in (str(Path(sys.prefix, "lib", VERBS)), VERBS):
        with suppress(OSError):
            ctypes.CDLL(candidate)
            return True
    return False
