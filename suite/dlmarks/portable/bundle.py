"""One file with a plan's images and dlmarks itself, which checks and unpacks itself under sh."""

import hashlib
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from dlmarks.catalog.platforms import processor_of, this_platform
from dlmarks.errors import DlmarksError
from dlmarks.files import staged, write_atomically
from dlmarks.home import Home, require_space
from dlmarks.images import packages
from dlmarks.images.recipe import templates
from dlmarks.portable.tools import stage_dlmarks
from dlmarks.progress import Progress, format_bytes
from dlmarks.provisioning.provisioner import Provision
from dlmarks.provisioning.reference_maker import cached_inputs

_BEFORE_CHECKSUM = b"#!/bin/sh\nchecksum="


def write_bundle(provision: Provision, out: Path, home: Home, progress: Progress) -> None:
    runtime, base = provision.store.runtime.name, provision.plan.request.base
    if base and Path(base).is_file():
        raise DlmarksError(
            "a bundle cannot be of images on a base file", fix="use --base bootstrap"
        )
    if own := [stack.image for stack in provision.plan.stacks if stack.image]:
        raise DlmarksError(f"a bundle cannot hold {own[0]}", fix="take your own image beside it")
    with home.scratch() as scratch:
        stage_dlmarks(
            scratch / "bundle/setup", home, progress, with_apptainer=runtime == "apptainer"
        )
        launcher = scratch / "bundle/dlmarks"
        write_atomically(
            launcher, templates().get_template("bundle-launcher.sh.j2").render(base=base)
        )
        launcher.chmod(0o755)
        if runtime == "native":
            # So that --runtime auto goes on to the runtime that these packages are for.
            write_atomically(scratch / "bundle/home/images/native/no-base-for-containers", "")
        provision.layers.copy_to(Home(scratch / "bundle/home"), progress)
        staged_files = (path for path in (scratch / "bundle").rglob("*") if path.is_file())
        files = {str(path.relative_to(scratch / "bundle")): path for path in staged_files}
        files |= {
            f"home/{path.relative_to(home.root)}": path
            for path in _cached(provision, home, progress)
        }
        size = sum(path.stat().st_size for path in files.values())
        out.parent.mkdir(parents=True, exist_ok=True)
        require_space(out.parent, size, "the bundle", "give --out a place on a larger disk")
        with progress.task(f"Writing {out} ({format_bytes(size)})"):
            write_archive(out, files, f"{', '.join(provision.images)}, for the {runtime} runtime")


def _cached(provision: Provision, home: Home, progress: Progress) -> Iterator[Path]:
    """A native environment cannot be moved, so for that its packages go instead."""
    for image in provision.images.values():
        if not image.recipe:
            continue
        if provision.store.runtime.is_container:
            sif = Path(image.reference)
            yield from (
                path for path in (sif, *map(sif.with_suffix, (".sha256", ".json"))) if path.exists()
            )
        else:
            packages.fetch(image.recipe.lock, image.stack.name, home, progress)
            yield from (
                packages.cached_path(package, home) for package in image.recipe.lock.packages
            )
    yield from cached_inputs(provision.plan, home)


def write_archive(out: Path, files: Mapping[str, Path], contents: str) -> None:
    def header(offset: int) -> bytes:
        facts = {"contents": contents, "processor": processor_of(this_platform()), "offset": offset}
        return templates().get_template("bundle.sh.j2").render(facts).encode()

    with staged(out) as draft, draft.open("w+b") as file:
        # The offset has a fixed width, so the header's length does not depend on it.
        file.write(header(len(header(0)) + 1))
        # Not compressed, since images and packages are already. Hard links become plain files.
        with tarfile.open(fileobj=file, mode="w|", dereference=True) as archive:
            for name, path in sorted(files.items()):
                member = tarfile.TarInfo(name)
                member.size, member.mtime = path.stat().st_size, int(path.stat().st_mtime)
                member.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
                with path.open("rb") as content:
                    archive.addfile(member, content)
        file.seek(len(_BEFORE_CHECKSUM))
        file.readline()
        digest = hashlib.sha256()
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        file.seek(len(_BEFORE_CHECKSUM))
        file.write(digest.hexdigest().encode())
        file.flush()
        draft.chmod(0o755)
