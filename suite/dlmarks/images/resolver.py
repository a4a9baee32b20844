"""Making a stack's lock: rattler solves for conda-forge, uv for the wheels."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import rattler
import requests
import uv
from packaging.utils import parse_wheel_filename

from dlmarks.catalog.lock import GLIBC, Lock, Package, Requested
from dlmarks.catalog.platforms import Platform
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.images import mirrors
from dlmarks.images.wheel_tags import uv_platform, wheel_tags
from dlmarks.processes import Command, Output, run_captured

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# What RHEL 8 offers. Without __cuda the solver never picks a GPU build by itself.
_TARGET_SYSTEM = {"__unix": "0", "__linux": "4.18", "__glibc": GLIBC}
# The solver explains a conflict for every release there is.
_SOLVER_LINES = 12
_SOLUTION = "pylock.toml"


def resolve(stack: Stack, home: Home) -> Lock:
    return resolve_requested(stack.name, Requested.by(stack), stack.python, stack.platform, home)


def resolve_requested(
    name: str, requested: Requested, python: str, platform: Any, home: Home
) -> Lock:
    conda = map(conda_package, solve_conda(requested.conda, home, platform))
    with_installer = map(conda_package, solve_conda(["micromamba=2"], home, platform))
    installer = next(package for package in with_installer if package.name == "micromamba")
    if not installer.file.endswith(".tar.bz2"):
        raise DlmarksError(f"a bare base image cannot unpack {installer.file}")
    solved = _solve_wheels(name, requested, python, platform, home) if requested.wheels else []
    return Lock(
        platform=platform,
        requested=requested,
        installer=installer,
        conda=tuple(conda),
        wheels=tuple(best_wheel(package, python, platform) for package in solved),
    )


def solve_conda(
    requirements: Sequence[str], home: Home, platform: Platform, constraints: Sequence[str] = ()
) -> list[rattler.RepoDataRecord]:
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _TARGET_SYSTEM.items()
    ]
    try:
        records = asyncio.run(
            rattler.solve(
                [mirrors.conda_channel()],
                requirements,
                gateway=rattler.Gateway(cache_dir=home.folder("indexes", "conda")),
                platforms=[platform, "noarch"],
                virtual_packages=system,
                constraints=constraints,
            )
        )
    except Exception as error:  # rattler's exceptions share no base class
        raise DlmarksError(
            f"cannot resolve {', '.join(requirements)} from conda-forge",
            cause="\n".join(str(error).splitlines()[:_SOLVER_LINES]),
        ) from error
    # An explicit install links packages in the order given, and Python must come early.
    by_name = {record.name.normalized: record for record in records}
    ordered = rattler.PackageRecord.sort_topologically([by_name[n] for n in sorted(by_name)])
    return [by_name[record.name.normalized] for record in ordered]


def conda_package(record: rattler.RepoDataRecord) -> Package:
    if not record.sha256 or not record.size:
        raise DlmarksError(f"the channel gives no sha256 or size for {record.file_name}")
    return Package(
        name=record.name.normalized,
        version=str(record.version),
        file=record.file_name,
        sha256=record.sha256.hex(),
        size=record.size,
        subdir=record.subdir,
    )


def _solve_wheels(
    name: str, requested: Requested, python: str, platform: str, home: Home
) -> list[dict[str, Any]]:
    with home.scratch() as scratch:
        (scratch / "requirements.in").write_text("\n".join(requested.wheels), encoding="utf-8")
        # A requirement whose marker is never true replaces every other on that package.
        never = [f"{name} ; sys_platform == 'none'" for name in requested.without_wheels or ()]
        (scratch / "overrides.in").write_text("\n".join(never), encoding="utf-8")
        options, output = ["--quiet", *["--overrides=overrides.in"] * bool(never)], Output()
        if not compile_wheels(options, python, platform, scratch, home, output):
            raise output.failure(f"cannot resolve the wheels of {name}", home.log(f"lock-{name}"))
        return solution_in(scratch)


def compile_wheels(
    options: Sequence[str],
    python: str,
    platform: str,
    folder: Path,
    home: Home,
    output: Output,
    into: str = _SOLUTION,
) -> bool:
    """Resolves the file requirements.in of `folder`."""
    argv = [
        *(uv.find_uv_bin(), "pip", "compile", "requirements.in", f"--output-file={into}", *options),
        f"--python={sys.executable}",
        f"--python-version={python}",
        f"--python-platform={uv_platform(platform)}",
        f"--cache-dir={home.folder('indexes', 'wheels')}",
        *("--only-binary=:all:", "--no-python-downloads", "--color=never"),
    ]
    settings = {"SSL_CERT_FILE": str(mirrors.certificate_bundle()), "UV_NO_WRAP": "1"}
    environment = mirrors.index_for_uv() | dict(os.environ) | settings
    return run_captured(Command(argv, environment, folder), output).ok


def solution_in(folder: Path) -> list[dict[str, Any]]:
    solution = tomllib.loads((folder / _SOLUTION).read_text(encoding="utf-8"))
    return list(solution.get("packages", ()))


def best_wheel(package: dict[str, Any], python: str, platform: str) -> Package:
    """The file that pip would choose, so that a single hash pins it."""
    files = {
        PurePosixPath(unquote(urlsplit(wheel["url"]).path)).name: wheel
        for wheel in package["wheels"]
    }
    newest_build_first = sorted(files, key=lambda name: parse_wheel_filename(name)[2], reverse=True)
    by_tag = {
        tag: name for name in reversed(newest_build_first) for tag in parse_wheel_filename(name)[3]
    }
    tags = wheel_tags(python, platform)
    file = next((by_tag[tag] for tag in tags if tag in by_tag), None)
    if file is None:
        raise DlmarksError(f"{package['name']} has no wheel for Python {python} on glibc {GLIBC}")
    if "sha256" not in files[file].get("hashes", ()):
        raise DlmarksError(f"the index gives no sha256 for {file}", fix="use an index that does")
    return Package(
        name=package["name"],
        version=package["version"],
        file=file,
        sha256=files[file]["hashes"]["sha256"],
        size=files[file].get("size") or _download_size(files[file]["url"]),
    )


def _download_size(url: str) -> int:
    if url.startswith("file:"):
        return Path(unquote(urlsplit(url).path)).stat().st_size
    verify = str(mirrors.certificate_bundle())
    response = requests.head(url, allow_redirects=True, timeout=60, verify=verify)
    return int(response.headers.get("Content-Length", 0))
