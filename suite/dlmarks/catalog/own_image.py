"""An image of the user's own: its name, and what its Python was found to hold."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dlmarks.catalog.yaml_file import Schema
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256

_SUFFIXES = (".sif", ".simg")
# With a framework's name after it, a stack's name still fits.
_LONGEST_NAME = 64


class Contents(Schema):
    """Of one Python. Versions are as their packages state them."""

    python: str
    executable: str
    # By dlmarks' names for them.
    frameworks: dict[str, str]
    has_numpy: bool
    packages: dict[str, str]
    # Each as NAME-VERSION-BUILD, where the Python is in a conda environment.
    conda: tuple[str, ...] = ()
    # PATH and PYTHONPATH, as far as they are set.
    search_paths: dict[str, str]


class OwnImage(Schema):
    reference: str
    # None for a folder, which may change at any time.
    id: str | None
    # As --python gave it.
    named_python: str | None = None
    contents: Contents


def image_reference(text: str, folder: Path) -> str:
    """A tag as it is, or the whole path of a SIF that is named from `folder`."""
    is_address = "://" in text
    if (text.endswith(_SUFFIXES) and not is_address) or text.startswith(("/", "./", "../", "~")):
        path = folder / Path(text).expanduser()
        if not path.exists():
            raise DlmarksError(f"there is no image {path}")
        return str(path.resolve())
    if not re.fullmatch(r"[a-z0-9][\w.:/@-]*", text, re.ASCII):
        raise DlmarksError(f"'{text}' is not an image", fix="give a tag or the path of a SIF")
    return text


def unique_name(reference: str) -> str:
    words = re.findall(r"[a-z0-9]+", reference.rpartition("/")[2].lower())
    return "-".join([*words, json_sha256(reference)[:6]])[-80:]


def short_names(references: Sequence[str], taken: Sequence[str] = ()) -> dict[str, str]:
    """As people call them, like pytorch-25.06-py3. Namesakes get their folder or repository too."""
    names = {reference: _last_parts(reference, 1) for reference in references}
    for longer in (lambda reference: _last_parts(reference, 2), unique_name):
        uses = Counter([*names.values(), *taken])
        names = {r: name if name and uses[name] == 1 else longer(r) for r, name in names.items()}
    return {reference: name[-_LONGEST_NAME:].lstrip(".-") for reference, name in names.items()}


def _last_parts(reference: str, count: int) -> str:
    plain = re.sub(r"(:latest|\.sif|\.simg)$", "", reference)
    plain = re.sub(r"@sha256:([0-9a-f]{12})\w*", r"-\1", plain)
    words = re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", "/".join(plain.split("/")[-count:]).lower())
    return "-".join(words)
