"""The package cache. The host fetches, so a build needs no network, certificate or proxy."""

import os
import shutil
import sys
import tarfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import parse_wheel_filename
from requests.adapters import HTTPAdapter, Retry

from dlmarks.catalog.lock import LayerLock, Lock, Package
from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256, flush_to_disk, link_or_copy, staged
from dlmarks.home import Home
from dlmarks.images import mirrors
from dlmarks.processes import Command, Output, run_captured
from dlmarks.progress import Progress, Task, count_of, format_bytes

_REPORTED_SIZE = 100_000_000


class FetchError(DlmarksError):
    """A package could not be downloaded; most often this machine has no internet."""


def cached_path(package: Package, home: Home) -> Path:
    return home.root / "packages" / package.sha256[:16] / package.file


def missing_packages(locks: Iterable[Lock | LayerLock], home: Home) -> list[Package]:
    wanted = {package.sha256: package for lock in locks for package in lock.packages}
    return [package for package in wanted.values() if not cached_path(package, home).exists()]


def installed_files(lock: Lock) -> int:
    """An estimate. The CPU stacks have from 11,000 to 60,000, and CUDA adds few but large ones."""
    return 20_000 + 200 * len(lock.conda) + 350 * len(lock.wheels)


def installed_size(lock: Lock | LayerLock) -> int:
    """An estimate. CUDA libraries are compressed already; other packages grow more."""
    return sum(p.size * (2 if p.name.startswith("nvidia") else 5) for p in lock.packages)


def fetch(lock: Lock | LayerLock, stack: str, home: Home, progress: Progress) -> None:
    for package in lock.packages:
        path = cached_path(package, home)
        if path.exists() and file_sha256(path) != package.sha256:
            progress.notice(f"The cached {package.file} is damaged, so it is fetched again.")
            path.unlink(missing_ok=True)
    missing = missing_packages([lock], home)
    if not missing:
        return
    size = sum(package.size for package in missing)
    title = f"Fetching {count_of(len(missing), 'package')} for {stack} ({format_bytes(size)})"
    with progress.task(title, size) as task, open_session() as session:
        for package in missing:
            task.describe(f"Fetching {package.name} {package.version}")
            if cached_path(package, home).exists():  # another run was quicker
                task.drop(package.size)
                continue
            with home.scratch() as scratch:
                if package.subdir:
                    _download_conda(package, scratch, session, task)
                else:
                    _download_wheel(package, scratch, home)
                    task.advance(package.size)
                _admit(package, scratch / package.file, home)
            if package.size > _REPORTED_SIZE:
                progress.finished_step(task, f"  {package.name}, {format_bytes(package.size)}")


def place_packages(lock: Lock, home: Home, folder: Path) -> None:
    """Puts the fetched packages where install.sh looks for them."""
    for package in lock.conda:
        link_or_copy(cached_path(package, home), folder / "packages" / "conda" / package.file)
    for package in lock.wheels:
        link_or_copy(cached_path(package, home), folder / "packages" / "wheels" / package.file)
    # Unpacked here because neither a slim base nor every host has bzip2.
    with (
        tarfile.open(cached_path(lock.installer, home)) as archive,
        staged(folder / "packages" / "micromamba") as draft,
    ):
        program = archive.extractfile("bin/micromamba")
        assert program
        draft.write_bytes(program.read())
        draft.chmod(0o755)


def open_session() -> requests.Session:
    session = requests.Session()
    session.verify = str(mirrors.certificate_bundle())
    retry = Retry(total=4, connect=1, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def _download_conda(package: Package, folder: Path, session: requests.Session, task: Task) -> None:
    url = f"{mirrors.conda_channel()}/{package.subdir}/{package.file}"
    target = folder / package.file
    if url.startswith("file:"):
        shutil.copyfile(unquote(urlsplit(url).path), target)
        task.advance(package.size)
        return
    fix = "check the network or proxy, or set DLMARKS_CONDA_CHANNEL to a conda-forge mirror"
    download(url, target, session, task, fix)


def download(url: str, target: Path, session: requests.Session, task: Task, fix: str) -> None:
    try:
        with session.get(url, stream=True, timeout=(15, 180)) as response:
            if not response.ok:
                raise requests.HTTPError(f"the server answered {response.status_code}")
            with target.open("wb") as file:
                for chunk in response.iter_content(1 << 20):
                    task.advance(file.write(chunk))
    except requests.RequestException as error:
        unreachable = isinstance(error, requests.ConnectionError | requests.Timeout)
        raise FetchError(
            f"cannot download {target.name} from {urlsplit(url).hostname}",
            cause=f"no connection ({type(error).__name__})" if unreachable else str(error),
            fix=fix,
        ) from error


def _download_wheel(package: Package, folder: Path, home: Home) -> None:
    """Through pip, so that the site's index and proxy settings apply."""
    tag = min(parse_wheel_filename(package.file)[3], key=str)
    (folder / "wheel.txt").write_text(requirement_line(package), encoding="utf-8")
    argv = [
        *(sys.executable, "-m", "pip", "download", "--requirement=wheel.txt", "--dest=."),
        *("--no-deps", "--require-hashes", "--only-binary=:all:", "--ignore-requires-python"),
        *("--no-cache-dir", "--no-input", "--disable-pip-version-check", "--progress-bar=off"),
        *(f"--platform={tag.platform}", f"--abi={tag.abi}", "--implementation=cp"),
        f"--python-version={_python_of(tag.interpreter)}",
    ]
    # Constraints meant for the user's own environments have no say over a lock.
    environment = os.environ | {"TMPDIR": str(folder), "PIP_CONSTRAINT": os.devnull}
    output = Output()
    if not run_captured(Command(argv, environment, folder), output).ok:
        raise output.failure(
            f"cannot download {package.file}",
            home.log(f"fetch-{package.name}"),
            fix="check the network or proxy, or set PIP_INDEX_URL to a mirror",
            kind=FetchError,
        )


def _python_of(interpreter: str) -> str:
    """A Python version that accepts a wheel tagged cp312, py37, py3 or py2."""
    digits = interpreter[2:]
    return digits if len(digits) > 1 else f"{digits}7"


def requirement_line(package: Package) -> str:
    return f"{package.name}=={package.version} --hash=sha256:{package.sha256}\n"


def _admit(package: Package, download: Path, home: Home) -> None:
    if file_sha256(download) != package.sha256:
        raise DlmarksError(
            f"{package.file} does not match the sha256 in the lock",
            cause="the download was cut short, or the mirror serves another file",
            fix="try again; if it persists, use another mirror",
        )
    flush_to_disk(download)
    target = cached_path(package, home)
    target.parent.mkdir(parents=True, exist_ok=True)
    download.replace(target)
