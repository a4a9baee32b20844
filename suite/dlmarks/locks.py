"""Locks between dlmarks processes, also on file systems that have no `flock`."""

import fcntl
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

_has_flock_by_device: dict[int, bool] = {}


def lock_on(path: Path, *, blocking: bool = True) -> BaseFileLock:
    """Without `flock` it is a lease: a file beside `path`, which its holder keeps fresh.

    A killed holder's lease is taken over at once on its own host, and on another after a wait.
    """
    if has_flock(path.parent):
        return FileLock(path, blocking=blocking)
    path.write_text("leased\n", encoding="utf-8")
    return SoftFileLease(_lease_of(path), blocking=blocking)


def has_lost_its_holder(path: Path) -> bool:
    """Asked in the holder's own way. A holder whose `flock` cannot be seen from here is alive."""
    try:
        if path.stat().st_size or _lease_of(path).exists():
            with SoftFileLease(_lease_of(path), blocking=False):
                return True
        if not has_flock(path.parent):
            return False
        with FileLock(path, blocking=False):
            return True
    except Timeout:
        return False
    except FileNotFoundError:
        return True


def _lease_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")


def has_flock(folder: Path) -> bool:
    """NFS without its lock service, Lustre without the mount option and Cray's DVS have none."""
    device = folder.stat().st_dev
    if device not in _has_flock_by_device:
        with tempfile.NamedTemporaryFile(prefix=".", dir=folder) as trial:
            try:
                fcntl.flock(trial, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _has_flock_by_device[device] = True
            except OSError:
                _has_flock_by_device[device] = False
    return _has_flock_by_device[device]
