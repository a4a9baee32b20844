"""Dotted version numbers, such as a driver's 535.54.03 or a compute capability of 8.6."""

import re
from typing import Annotated

from packaging import version as pep440
from pydantic import AfterValidator

_VERSION = re.compile(pep440.VERSION_PATTERN, re.VERBOSE | re.IGNORECASE | re.ASCII)


def versions_in(text: str) -> list[pep440.Version]:
    """Others write versions freely, as cuDNN's R4 or Theano's 0.9.0.dev-c697eeab."""
    return [pep440.Version(found[0]) for found in _VERSION.finditer(text[:200])]


def version_key(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(\.\d+)*", text, re.ASCII):
        raise ValueError(f"'{text}' is not a version number such as 12.6")
    return pep440.Version(text).release


def at_least(version: str, floor: str) -> bool:
    """A version given in part, like driver 580, stands for the newest of its series."""
    key = version_key(version)
    return key >= version_key(floor)[: len(key)]


def starts_with(version: str, part: str) -> bool:
    """12.9 starts with 12 but not with 1, and cuDNN 9.10.2 is also called 9.10.2.21."""
    return all(a == b for a, b in zip(version_key(version), version_key(part), strict=False))


def _checked(text: str) -> str:
    version_key(text)
    return text


Version = Annotated[str, AfterValidator(_checked)]


def is_same_release(first: str, second: str) -> bool:
    """A framework may call itself 2.13.0+cpu or 1.0.0, where its package is 2.13.0 or 1.0."""
    one, other = (
        [pep440.Version(v.base_version) for v in versions_in(t)[:1]] for t in (first, second)
    )
    return one == other
