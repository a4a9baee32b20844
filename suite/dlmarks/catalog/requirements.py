"""The packages that a user adds to a stack: requirements as pip writes them, or files of them."""

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dlmarks.errors import DlmarksError

_FILE_SUFFIXES = (".txt", ".in", ".lock", ".pip")
_NOT_ON_AN_INDEX = (".whl", ".tar.gz", ".zip")
_COMMENT = re.compile(r"(^|\s)#.*")
# The lock has hashes of its own.
_HASH = re.compile(r"\s--hash[= ]\s*\S+")
_INCLUDE = re.compile(r"(?:-r\s*|--requirement[=\s]\s*)(\S.*)")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")


def read_requirements(entries: Iterable[str], folder: Path) -> tuple[str, ...]:
    """Each once and in one spelling, so that equal wishes share a lock. Files lie in `folder`."""
    found: set[str] = set()
    for entry in entries:
        if _names_a_file(entry):
            found.update(text for _, text in _in_file(folder / Path(entry).expanduser(), ()))
        else:
            found.add(_parsed(entry))
    return tuple(sorted(found))


def requirement_files(entries: Iterable[str], folder: Path) -> set[Path]:
    """Those that `read_requirements` reads."""
    named = (folder / Path(entry).expanduser() for entry in entries if _names_a_file(entry))
    return {file for path in named for chain, _ in _in_file(path, ()) for file in chain}


def _names_a_file(entry: str) -> bool:
    if "://" in entry or entry.endswith(_NOT_ON_AN_INDEX):
        return False
    return entry.lower().endswith(_FILE_SUFFIXES) or "/" in entry


def _in_file(path: Path, outer: tuple[Path, ...]) -> Iterator[tuple[tuple[Path, ...], str]]:
    """Each requirement, after the files that led to it."""
    chain = (*outer, path.resolve())
    if chain[-1] in outer:
        raise DlmarksError(f"{path} includes itself")
    for number, line in _lines(path):
        if include := _INCLUDE.fullmatch(line):
            yield from _in_file(path.parent / include[1], chain)
            continue
        try:
            yield chain, _parsed(_HASH.sub("", line))
        except DlmarksError as error:
            seen = f"{path}, line {number}: {error.seen}"
            raise DlmarksError(seen, cause=error.cause, fix=error.fix) from None


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DlmarksError(f"cannot read the requirements file {path}: {error.strerror}") from error
    # PowerShell saves `pip freeze > FILE` as UTF-16. Only a comment may be other than ASCII.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text, pending = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace"), ""
    for number, raw in enumerate([*re.split(r"\r\n?|\n", text), ""], start=1):
        line = pending + _COMMENT.sub("", raw).rstrip()
        pending = line.removesuffix("\\") if line.endswith("\\") else ""
        if line.strip() and not line.endswith("\\"):
            yield number, " ".join(line.split())


def _parsed(text: str) -> str:
    text = text.strip()
    if text.startswith(_INDEX_OPTIONS):
        raise DlmarksError(
            f"the option {text.split()[0].partition('=')[0]} cannot be kept in a lock",
            fix="remove it; PIP_INDEX_URL names another index",
        )
    if "://" in text or text.endswith(_NOT_ON_AN_INDEX) or text.startswith(("-e", "--edit", ".")):
        raise DlmarksError(
            f"'{text}' is not a package of an index",
            cause="a lock holds names, versions and hashes, and no addresses",
            fix="give a released version, or install it in an image of your own for --image",
        )
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise DlmarksError(
            f"'{text}' is not a requirement",
            fix="name one package at a time, as in einops, einops==0.8.1 or 'timm>=1.0'",
        ) from error
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)
