"""DLMARKS_HOME: the one place for every cache, image and temporary folder."""

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import Timeout

from dlmarks.errors import DlmarksError
from dlmarks.files import remove_tree
from dlmarks.locks import has_lost_its_holder, lock_on
from dlmarks.progress import Progress, format_bytes
from dlmarks.storage import free_inodes, is_in_memory

SCRATCH_LOCK = "owner.lock"
# In the folder of a tool that dlmarks has installed whole.
INSTALLED_MARK = "dlmarks-installed"
_UNFINISHED = ".unfinished"
# A folder this young may belong to a process that is just about to lock it.
_SCRATCH_GRACE_S = 5


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        root = os.environ.get("DLMARKS_HOME") or platformdirs.user_cache_dir("dlmarks")
        return cls(Path(root).expanduser().resolve())

    def folder(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DlmarksError(
                f"cannot create {path}: {error.strerror}",
                fix="set DLMARKS_HOME to a folder that you can write to",
            ) from error
        return path

    def log(self, name: str) -> Path:
        return self.folder("logs") / f"{name}.log"

    @contextmanager
    def exclusive(self, name: str, progress: Progress) -> Iterator[None]:
        """Keeps other dlmarks processes from making `name` at the same time."""
        lock = lock_on(self.folder("locks") / f"{name}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress.notice(f"Waiting for another dlmarks process that is making {name}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def unfinished(self, name: str) -> Iterator[None]:
        """Leaves a mark if this process is killed while it holds `exclusive(name)`."""
        mark = self.folder("locks") / f"{_host_prefix()}{name}{_UNFINISHED}"
        mark.touch()
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

    def abandoned(self, prefix: str) -> Iterator[str]:
        """What this host's killed processes were making. Each is locked while it is yielded."""
        for mark in self.folder("locks").glob(f"{_host_prefix()}{prefix}*{_UNFINISHED}"):
            name = mark.name.removeprefix(_host_prefix()).removesuffix(_UNFINISHED)
            with suppress(Timeout), lock_on(mark.with_name(f"{name}.lock"), blocking=False):
                yield name.removeprefix(prefix)
                mark.unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder, locked while in use so that a killed owner's can be told apart."""
        path = Path(tempfile.mkdtemp(prefix=_host_prefix(), dir=self.folder("tmp")))
        try:
            with lock_on(path / SCRATCH_LOCK):
                yield path
        finally:
            remove_tree(path)

    def sweep_scratch(self) -> None:
        """Removes the scratch folders of this host's killed processes."""
        for path in self.folder("tmp").glob(f"{_host_prefix()}*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _SCRATCH_GRACE_S and is_abandoned(path):
                    remove_tree(path)


def is_abandoned(scratch: Path) -> bool:
    return has_lost_its_holder(scratch / SCRATCH_LOCK)


def _host_prefix() -> str:
    # Some cluster file systems lock per node, so a host judges only its own remains.
    return f"{socket.gethostname().partition('.')[0]}."


def require_space(folder: Path, needed: int, purpose: str, fix: str, files: int = 0) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise DlmarksError(
            f"{purpose} needs about {format_bytes(needed)} in {folder}, "
            f"which has {format_bytes(free)} free",
            cause="that folder is in memory (tmpfs)" if is_in_memory(folder) else None,
            fix=fix,
        )
    room = free_inodes(folder)
    if room is not None and room < files:
        raise DlmarksError(
            f"{purpose} makes about {files:,} files in {folder}, which has room for {room:,}",
            cause="that file system limits the number of files (inodes)",
            fix=fix,
        )
