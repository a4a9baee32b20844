"""Finding the images in a folder of class folders. The driver uses this too."""

import os
from pathlib import Path
from typing import Dict, Iterator, List

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")


def _visible(folder: Path) -> List["os.DirEntry[str]"]:
    """Without what editors, notebooks and a Mac's archives leave behind."""
    entries = (e for e in os.scandir(folder) if e.name[0] != "." and e.name != "__MACOSX")
    return sorted(entries, key=lambda entry: entry.name)


def class_folders(root: str) -> List[str]:
    return [entry.name for entry in _visible(Path(root)) if entry.is_dir()]


def images_below(root: str, name: str, unreadable: Dict[str, str]) -> Iterator[str]:
    """By their paths in `root`. What cannot even be opened goes into `unreadable`, with why."""
    try:
        entries = _visible(Path(root, name))
    except OSError as error:
        unreadable[name] = str(error.strerror)
        return
    for entry in entries:
        path = f"{name}/{entry.name}"
        # A link to a folder could lead in a circle.
        if entry.is_dir(follow_symlinks=False):
            yield from images_below(root, path, unreadable)
        elif entry.name.lower().endswith(SUFFIXES):
            if Path(entry.path).is_file() if entry.is_symlink() else entry.is_file():
                yield path
            else:
                unreadable[path] = "it is no file, or a link to one that the case cannot see"
