"""What a Python file imports and names, found without running it."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

# A data set or a checkpoint is too large to keep with every run.
_LARGEST_NAMED_BYTES = 1e6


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


def imported_packages(source: bytes) -> set[str]:
    """Their top-level names."""
    found: set[str] = set()
    for node in _nodes(source):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found.add(node.module)
    return {name.partition(".")[0] for name in found}


def string_literals(source: bytes) -> set[str]:
    constants = (node.value for node in _nodes(source) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def small_files_named(words: Iterable[str], folder: Path) -> dict[str, Path]:
    """Those of the words that are the paths of small files within the folder."""
    short = (word for word in words if len(word.encode(errors="replace")) < 256)
    inside = (word for word in short if not word.startswith("/") and ".." not in Path(word).parts)
    named = {word: folder / word for word in inside}
    return {
        word: path
        for word, path in named.items()
        if path.is_file() and path.stat().st_size < _LARGEST_NAMED_BYTES
    }


def _nodes(source: bytes) -> Iterator[ast.AST]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.walk(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return iter(())  # it is no Python, or that of another version


def _imported(source: bytes, root: Path, folder: Path) -> Iterator[Path]:
    for node in _nodes(source):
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
