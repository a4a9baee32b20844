"""Telling that an image's files are still as they were built. Scratch space gets purged."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dlmarks.files import file_sha256, json_sha256, write_atomically
from dlmarks.home import Home
from dlmarks.progress import Progress

TREE_SEAL = "dlmarks-recipe"
# A process walks a tree once, since that takes seconds on a shared file system.
_whole_trees: set[tuple[Path, str]] = set()


def seal_tree(folder: Path) -> None:
    seal = _outline(folder)
    write_atomically(folder / TREE_SEAL, seal)
    _whole_trees.add((folder, seal))


def is_tree_whole(folder: Path) -> bool:
    try:
        seal = (folder / TREE_SEAL).read_text(encoding="utf-8")
        if (folder, seal) in _whole_trees or seal == _outline(folder):
            _whole_trees.add((folder, seal))
    except OSError:
        return False
    return (folder, seal) in _whole_trees


def _outline(folder: Path) -> str:
    """A hash of its own path, which its scripts name, and of each file's name and size.

    Times are left out, since nodes disagree on them, and so is bytecode, which comes and goes.
    """
    digest, waiting = hashlib.sha256(os.fsencode(folder)), [str(folder)]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name in ("__pycache__", TREE_SEAL):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    size = entry.stat(follow_symlinks=False).st_size
                    digest.update(os.fsencode(f"{entry.path[len(str(folder)) :]}\0{size}\0"))
    return digest.hexdigest()


@dataclass(frozen=True)
class SifNote:
    """Kept beside a SIF and its checksum, so that it is hashed again only after a change."""

    base_digest: str | None = None
    size: int = 0
    modified_ns: int = 0

    @classmethod
    def of(cls, sif: Path) -> "SifNote":
        try:
            return cls(**json.loads(sif.with_suffix(".json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()

    def updated(self, sif: Path) -> "SifNote":
        status = sif.stat()
        return replace(self, size=status.st_size, modified_ns=status.st_mtime_ns)

    def save(self, sif: Path) -> None:
        write_atomically(sif.with_suffix(".json"), json.dumps(asdict(self)))


def seal_sif(draft: Path, target: Path, base_digest: str | None) -> None:
    write_atomically(target.with_suffix(".sha256"), file_sha256(draft) + "\n")
    SifNote(base_digest).updated(draft).save(target)
    draft.replace(target)


def checksum_if_whole(sif: Path) -> str | None:
    """A SIF that was copied here without a checksum is taken as it is."""
    if not sif.with_suffix(".sha256").is_file():
        return file_sha256(sif)
    checksum, note = sif.with_suffix(".sha256").read_text().strip(), SifNote.of(sif)
    if note != note.updated(sif):
        if file_sha256(sif) != checksum:
            return None
        with suppress(OSError):
            note.updated(sif).save(sif)
    return checksum


def remembered_checksum(sif: Path, home: Home, progress: Progress) -> str:
    """Of a user's own, which may be huge and lie where nothing can be written beside it."""
    status = sif.stat()
    key = json_sha256([str(sif), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    note = home.folder("images", "own") / f"{key}.sha256"
    if not note.exists():
        with progress.task(f"Taking the checksum of {sif}"):
            write_atomically(note, file_sha256(sif))
    return note.read_text(encoding="utf-8")
