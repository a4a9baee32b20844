"""What dlmarks keeps in DLMARKS_HOME, known by its names, so that nothing else is ever removed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dlmarks.errors import DlmarksError
from dlmarks.files import remove_tree
from dlmarks.home import INSTALLED_MARK, SCRATCH_LOCK, Home, is_abandoned
from dlmarks.processes import Command, Output, run_captured
from dlmarks.progress import Progress

_IMAGE = r".+-[0-9a-f]{12}"
# For each kind, its folders and the names that dlmarks gives things in them.
_PLACES = {
    "packages": {
        "packages": r"[0-9a-f]{16}",
        "indexes": "conda|wheels",
        "layers": rf"{_IMAGE}\.lock",
        # Apptainer adds the second `cache`. With only one, the folder is a user's own.
        "apptainer/cache": "cache",
    },
    "images": {
        "images/apptainer": rf"{_IMAGE}\.(sif|sha256|json|unpacked)",
        "images/native": f"{_IMAGE}|no-base-for-containers",
        "images/layers": r"py[\d.]+-[0-9a-f]{12}",
        "images/own": r"[0-9a-f]{64}\.(json|sha256)",
        "images/docker": _IMAGE,
        "images/podman": _IMAGE,
        "bases": r"debian-\w+\.tar",
        "audits": r"[0-9a-f]{64}\.json",
        "cuda": "ptx-cache",
    },
    "references": {"references": r"[0-9a-f]{64}\.json", "models": r"hf-[\w.-]+"},
    "datasets": {"datasets": _IMAGE},
    "temporary": {
        "tmp": r"[\w-]+\.\w{8}",
        "logs": rf"((build|start)-{_IMAGE}|(audit|rehearse|layer)-.+)\.log",
    },
    "tools": {"tools": "apptainer"},
}
KINDS = tuple(_PLACES)


@dataclass(frozen=True)
class Kept:
    kind: str
    path: Path
    size: int
    # An image in an engine's own storage, for which `path` only holds its tag.
    engine: str | None = None


def kept_in(home: Home) -> Iterator[Kept]:
    for kind, places in _PLACES.items():
        for folder, names in places.items():
            for path in sorted((home.root / folder).glob("*")):
                if not re.fullmatch(names, path.name) or not _is_ours(folder, path):
                    continue
                if path.parent.name in ("docker", "podman"):
                    size = path.read_text(encoding="utf-8").partition(" ")[2].strip()
                    yield Kept(kind, path, int(size) if size.isdecimal() else 0, path.parent.name)
                else:
                    yield Kept(kind, path, _size(path))


def _is_ours(folder: str, path: Path) -> bool:
    """Where a user might well choose the same name, something beside or inside it must tell."""
    proofs = {"tmp": path / SCRATCH_LOCK, "tools": path / INSTALLED_MARK}
    if path.suffix == ".sif":
        proofs[folder] = path.with_suffix(".sha256")
    return not path.is_symlink() and proofs.get(folder, path).exists()


def remove(things: list[Kept], home: Home, progress: Progress) -> int:
    """Returns the bytes freed."""
    scratches = (path.parent for path in home.root.glob(f"tmp/*/{SCRATCH_LOCK}"))
    if busy := [path for path in scratches if not is_abandoned(path)]:
        raise DlmarksError(
            f"dlmarks is at work in {home.root}, on {busy[0].name.partition('.')[0]}",
            fix=f"clean when it has finished, or remove {busy[0]} if it was killed",
        )
    freed = 0
    for thing in things:
        try:
            if thing.engine:
                tag = thing.path.read_text(encoding="utf-8").partition(" ")[0]
                remove_engine_image(thing.engine, tag)
        except DlmarksError as error:
            progress.notice(f"Warning: {error}")
            continue
        if thing.path.is_dir():
            remove_tree(thing.path)
        else:
            thing.path.unlink(missing_ok=True)
        freed += 0 if thing.path.exists() else thing.size
    return freed


def remove_engine_image(engine: str, tag: str) -> None:
    output = Output()
    if not re.fullmatch(r"(localhost/)?dlmarks/[\w.-]+:[0-9a-f]{12}", tag):
        raise DlmarksError(f"'{tag}' is no image of dlmarks'")
    is_gone = run_captured(Command([engine, "rmi", tag]), output).ok
    if not is_gone and not re.search("No such image|image not known", output.text()):
        raise DlmarksError(f"{engine} cannot remove {tag}: {output.last_lines()}")


def _size(path: Path) -> int:
    """On disk, with each hard-linked file counted once."""
    blocks = {}
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in files if path.is_dir() else [path]:
        with suppress(OSError):
            status = file.lstat()
            blocks[status.st_ino] = status.st_blocks
    return 512 * sum(blocks.values())
