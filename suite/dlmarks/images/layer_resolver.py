"""Making a layer's lock: what some requirements need beyond that which a stack holds."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from dlmarks.catalog.framework import FRAMEWORK_NAMES, framework_named
from dlmarks.catalog.lock import LayerLock, Package
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.images import conflicts
from dlmarks.images.layers import ConflictError, Holdings
from dlmarks.images.packages import FetchError
from dlmarks.images.resolver import (
    best_wheel,
    compile_wheels,
    conda_package,
    solution_in,
    solve_conda,
)
from dlmarks.processes import Output

_CUDA = r"nvidia-(cuda-runtime|cublas|cudnn)(-cu\d+)?|jax-cuda\d+-\w+"
_MISSING_EXTRA = re.compile(r"The package `([\w.-]+) @ [^`]*` does not have an extra")
_OPTIONS = ("--constraints=held.in", "--no-header", "--annotation-style=line")


def resolve_layer(held: Holdings, requirements: Sequence[str], home: Home) -> LayerLock:
    facts = {"platform": held.stack.platform, "python": held.python, "requested": requirements}
    try:
        conflicts.require_same_versions(held, requirements)
        wheels = _solve_wheels(held, requirements, home)
        rebuilt = [w for w in wheels if held.conda and w.name in held.stack.family.extensions]
        conda = _from_conda(held, rebuilt, home) if rebuilt else []
    except ConflictError as error:
        return LayerLock.model_validate(facts | {"conflict": error.seen})
    kept = [wheel for wheel in wheels if wheel not in rebuilt]
    return LayerLock.model_validate(facts | {"conda": conda, "wheels": kept})


def _solve_wheels(held: Holdings, requirements: Sequence[str], home: Home) -> list[Package]:
    target = (held.python, held.stack.platform)
    with home.scratch() as scratch:
        (scratch / "requirements.in").write_text("\n".join(requirements), encoding="utf-8")
        with_extras: set[str] = set()
        while True:
            pins = "\n".join(_pins(held, with_extras, scratch))
            (scratch / "held.in").write_text(pins, encoding="utf-8")
            if not compile_wheels(_OPTIONS, *target, scratch, home, output := Output()):
                raise _failure(held, output, home)
            asked = {name for name in _MISSING_EXTRA.findall(output.text()) if not _is_core(name)}
            if asked <= with_extras:
                break
            with_extras |= asked
        added = [p for p in solution_in(scratch) if p["name"] not in held.versions]
        if core := [package["name"] for package in added if _is_core(package["name"])]:
            compile_wheels(_OPTIONS, *target, scratch, home, output := Output(), "annotated.txt")
            raise conflicts.second_framework(held, core, output.text())
    return [best_wheel(package, *target) for package in added]


def _pins(held: Holdings, with_extras: Collection[str], folder: Path) -> Iterator[str]:
    """An empty wheel stands for each held package, which has its own dependencies already.

    The index's torch of the same version would bring CUDA, and a vendor's version is in no index.
    But only the index knows what an extra such as fsspec[http] needs.
    """
    for name, version in held.versions.items():
        if name in with_extras:
            yield f"{name}=={version}"
            continue
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
        yield f"{name} @ ./{stem}-py3-none-any.whl"


def _is_core(name: str) -> bool:
    """Whether it is a build of a framework, or of CUDA."""
    modules = "|".join(framework_named(framework).module for framework in FRAMEWORK_NAMES)
    return bool(re.fullmatch(rf"({modules})(lib|-cpu|-gpu|-cu\d+)?|tf-nightly|{_CUDA}", name))


def _failure(held: Holdings, output: Output, home: Home) -> DlmarksError:
    if "No solution found" in output.text():
        return conflicts.explained(held, output.text())
    return output.failure(
        f"cannot resolve the packages to add to {held.stack.name}",
        home.log(f"layer-{held.stack.name}"),
        fix="check the network or proxy, or set PIP_INDEX_URL to a mirror",
        kind=FetchError,
    )


def _from_conda(held: Holdings, wheels: Sequence[Package], home: Home) -> list[Package]:
    """The same releases as conda-forge builds them, with the libraries that the stack lacks."""
    wanted = [f"{wheel.name}=={wheel.version}" for wheel in wheels]
    pins = [f"{package.name} =={package.version} {package.build}" for package in held.conda]
    try:
        records = {
            r.name.normalized: r for r in solve_conda(wanted, home, held.stack.platform, pins)
        }
    except DlmarksError as error:
        if "Solver" not in type(error.__cause__).__name__:
            fix = "check the network or proxy, or set DLMARKS_CONDA_CHANNEL to a conda-forge mirror"
            raise FetchError(error.seen, cause=error.cause, fix=fix) from error
        raise ConflictError(
            f"{held.stack.name} has its {held.stack.family.title} from conda, and conda-forge has "
            f"no {' and '.join(wanted)} for that build"
        ) from error
    needs = {
        name: {re.split(r"[ =<>\[]", entry)[0] for entry in record.depends}
        for name, record in records.items()
    }
    lacking = records.keys() - {package.name for package in held.conda}
    # Python's packages among their dependencies have been resolved as wheels.
    libraries = {name for name in lacking if "python" not in needs[name]}
    taken = {wheel.name for wheel in wheels}
    while more := set().union(*(needs[name] for name in taken)) & libraries - taken:
        taken |= more
    return [conda_package(record) for name, record in records.items() if name in taken]
