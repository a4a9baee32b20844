"""The modules beside a Python script that it imports."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path


def local_imports(source: bytes, root: Path) -> set[Path]:
    """Directly or through one another. `root` is the folder that Python searches first."""
    found: set[Path] = set()
    pending = [(source, root)]
    while pending:
        text, folder = pending.pop()
        for path in _imported(text, root, folder):
            if path not in found and path.is_file():
                found.add(path)
                pending.append((path.read_bytes(), path.parent))
    return found


def _imported(source: bytes, root: Path, folder: Path) -> Iterator[Path]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return  # it is no Python, or that of another version
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(root, alias.name)
        elif isinstance(node, ast.ImportFrom):
            start = [root, folder, *folder.parents][node.level : node.level + 1]
            for alias in node.names if start else ():
                yield from _files_of(start[0], f"{node.module or ''}.{alias.name}")


def _files_of(folder: Path, dotted: str) -> Iterator[Path]:
    for name in filter(None, dotted.split(".")):
        yield folder / f"{name}.py"
        folder /= name
        yield folder / "__init__.py"
