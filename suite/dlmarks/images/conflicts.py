"""Saying in one sentence why some requirements cannot be met on top of a stack."""

import re
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dlmarks.images.layers import ConflictError, Holdings

# These read uv's proof, which goes through every release from the oldest to the newest.
_RANGE = r"(?:\[[\w,-]+\])?(?:\{[^}]*\})?(?:[<>=!~][\w.*+!<>=~,]*[\w*])?"
_DEPENDS = re.compile(rf"([\w.-]+{_RANGE}) depends? on (([\w.-]*\w){_RANGE})")
_PLAIN = {
    r"(\S+) was not found in the package registry": "the index has no package {}",
    r"there is no version of (\S+) and you require": "the index has no {}",
    r"Wheels are required for `(\S+)`": (
        "{} has no fitting wheel for the Python {python} of {stack}, and nothing is built from "
        "source"
    ),
}
_LONGEST_PROOF = 600


def require_same_versions(held: Holdings, requirements: Sequence[str]) -> None:
    for text in requirements:
        wanted = Requirement(text)
        version = held.versions.get(canonicalize_name(wanted.name))
        if version and not (wanted.marker or wanted.specifier.contains(version, prereleases=True)):
            raise ConflictError(f"{text} is asked for, but {_pin(held, wanted.name)}")


def explained(held: Holdings, complaint: str) -> ConflictError:
    proof = " ".join(complaint.partition("No solution found")[2].split())
    for who, need, name in reversed(_DEPENDS.findall(proof)):
        specifier = Requirement(re.sub(r"\{.*\}", "", need)).specifier
        if name in held.versions and not specifier.contains(held.versions[name], prereleases=True):
            return ConflictError(f"{who} needs {need}, but {_pin(held, name)}")
    if python := re.search(r"(\S+) (?:depends? on|requires?) Python ?(>=[\d.]*\d)", proof):
        return ConflictError(
            f"{python[1]} needs Python{python[2]}, but {held.stack.name} has Python {held.python}"
        )
    for sign, sentence in _PLAIN.items():
        if found := re.search(sign, proof):
            facts = {"python": held.python, "stack": held.stack.name}
            return ConflictError(sentence.format(found[1], **facts))
    reasoning = proof[max(proof.find("Because"), 0) :].partition(" hint:")[0]
    if len(reasoning) > _LONGEST_PROOF:
        reasoning = "... " + reasoning[-_LONGEST_PROOF:].partition(" ")[2]
    return ConflictError(f"no versions fit each other and {held.stack.name}. {reasoning}")


def second_framework(held: Holdings, names: Sequence[str], annotated: str) -> ConflictError:
    """`annotated` is a solution in which each line ends with those that need its package."""
    users = {
        name: [user for user in via.split(", ") if not user.startswith("-")]
        for name, via in re.findall(r"^([\w.-]+)==.*# via (.*)$", annotated, re.MULTILINE)
    }
    # A framework brings CUDA along, and its module has a shorter name than its other parts.
    name = min(names, key=len)
    outside = [user for user in users.get(name, ()) if user not in names]
    wish = f"{outside[0]} needs {name}" if outside else f"{name} is asked for"
    return ConflictError(
        f"{wish}, which {held.stack.name} lacks, and no framework or CUDA is ever added to a stack"
    )


def _pin(held: Holdings, name: str) -> str:
    return f"{held.stack.name} pins {name} at {held.versions[canonicalize_name(name)]}"
