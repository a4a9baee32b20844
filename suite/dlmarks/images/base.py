"""The base image: from a registry, from a file, or bootstrapped from Debian's packages."""

import io
import os
import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256, staged
from dlmarks.home import Home
from dlmarks.images import registry
from dlmarks.processes import Command, Output, run_captured
from dlmarks.progress import Progress

RELEASE = "bookworm"
_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz")
# Devices cannot be unpacked without root; the rest belongs to the host or is dead weight.
_LEFT_OUT = re.compile(
    r"\./(dev/.|etc/(hostname|resolv\.conf)$|etc/apt/(sources\.list|apt\.conf\.d/99|trusted)"
    r"|usr/share/(man|info|locale)/.|var/cache/apt/.)"
)
_ACCOUNTS = {"./etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n", "./etc/group": b"root:x:0:\n"}


class BaseUnavailableError(DlmarksError):
    """The base can be neither pulled nor made."""


@dataclass(frozen=True)
class Base:
    """A registry image if `reference` is set, else a root file system in a tar file."""

    identity: str
    reference: str | None = None
    archive: Path | None = None
    # What the name stood for when the base was obtained: its manifest's or its archive's sha256.
    digest: str | None = None

    @property
    def tagged(self) -> "Base | None":
        """The base without the digest that its name is pinned to, if it is."""
        name, pin, _ = self.identity.partition("@")
        return Base(name, reference=name) if pin else None

    @property
    def source(self) -> str:
        """The name under which an engine asks for this very image."""
        assert self.reference
        return registry.pinned(registry.mirrored(self.reference), self.digest)


REGISTRY = Base(f"debian:{RELEASE}-slim", reference=f"debian:{RELEASE}-slim")
BOOTSTRAP = Base(f"bootstrap:{RELEASE}")


def candidate_bases(named: str | None) -> tuple[Base, ...]:
    """In order of preference. A base that the user named has no substitute."""
    if not named:
        return (REGISTRY, BOOTSTRAP)
    if named == "bootstrap":
        return (BOOTSTRAP,)
    if named.endswith(_ARCHIVE_SUFFIXES):
        path = Path(named).expanduser().resolve()
        if not path.is_file():
            raise DlmarksError(f"there is no base archive {named}")
        return (Base(f"archive:{file_sha256(path)}", archive=path),)
    reference = named.removeprefix("docker://")
    if not re.fullmatch(r"[a-z0-9][\w.:/@-]*", reference, re.ASCII):
        raise DlmarksError(
            f"'{named}' is not a base",
            fix="give `bootstrap`, an image such as debian:bookworm-slim, or a .tar file",
        )
    return (Base(reference, reference=reference, digest=reference.partition("@")[2] or None),)


def bootstrapped_path(home: Home) -> Path:
    return home.root / "bases" / f"debian-{RELEASE}.tar"


def base_archive(base: Base, home: Home, progress: Progress) -> Path:
    if base.archive:
        return base.archive
    path = home.folder("bases") / bootstrapped_path(home).name
    with home.exclusive(path.name, progress):
        if path.exists() and not _is_whole(path):
            progress.notice(f"{path} is damaged, so it is made again.")
            path.unlink()
        if not path.exists():
            with progress.task(f"Making a Debian {RELEASE} base from its packages"):
                _bootstrap(path, home)
    return path


def _is_whole(path: Path) -> bool:
    try:
        with tarfile.open(path) as archive:
            return set(_ACCOUNTS) <= set(archive.getnames())  # they are written last
    except tarfile.TarError:
        return False


def _bootstrap(path: Path, home: Home) -> None:
    if not shutil.which("mmdebstrap"):
        raise BaseUnavailableError(
            "cannot make a base image: mmdebstrap is not installed",
            fix=f"install it (`apt-get install mmdebstrap`), or copy bases/{path.name} from the "
            f"DLMARKS_HOME of a machine that has it into {path.parent}",
        )
    mirror = os.environ.get("DLMARKS_DEBIAN_MIRROR")
    with home.scratch() as scratch:
        # Unpacking runs no package script, so it needs neither root nor /etc/subuid.
        argv = [
            *("mmdebstrap", "--mode=chrootless", "--variant=extract"),
            *("--include=?essential", "--include=apt", RELEASE, "raw.tar"),
            *([mirror] if mirror else []),
        ]
        output = Output()
        if not run_captured(
            Command(argv, os.environ | {"TMPDIR": str(scratch)}, scratch), output
        ).ok:
            raise output.failure(
                "cannot make a base image from Debian's packages",
                home.log("base"),
                fix="check the network or proxy, or set DLMARKS_DEBIAN_MIRROR",
                kind=BaseUnavailableError,
            )
        with staged(path) as draft:
            _copy_without_host_traces(scratch / "raw.tar", draft)


def _copy_without_host_traces(source: Path, target: Path) -> None:
    with tarfile.open(source) as raw, tarfile.open(target, "w") as clean:
        for member in raw:
            if not _LEFT_OUT.match(member.name):
                clean.addfile(member, raw.extractfile(member) if member.isfile() else None)
        for name, content in _ACCOUNTS.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            clean.addfile(member, io.BytesIO(content))
