"""Writing files so that a crash or a full disk never leaves half of one under its real name."""

import errno
import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EXDEV, errno.EMLINK, errno.ENOSYS)


@contextmanager
def staged(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yields a hidden file to fill, which becomes `path` when the block ends without error.

    With `replace=False` an existing `path` raises FileExistsError. That takes a hard link,
    which is atomic on NFS too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        flush_to_disk(draft)
        if replace:
            draft.replace(path)
        else:
            _publish_new(draft, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _publish_new(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        if path.exists():
            raise FileExistsError(errno.EEXIST, "File exists", str(path)) from error
        draft.rename(path)


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_atomically(path: Path, text: str, *, replace: bool = True) -> None:
    with staged(path, replace=replace) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        shutil.copy2(source, target)


def remove_tree(path: Path) -> None:
    """Removes what it can, including the read-only folders that unpacked images hold."""
    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def json_sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
