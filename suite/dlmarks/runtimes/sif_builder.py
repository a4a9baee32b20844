"""Building a SIF as any user: fill a folder with `exec --writable`, and pack it.

A definition file needs some kind of root, and its faked kinds fail on many clusters: they want a
range of user ids, which NFS and Lustre refuse, or user namespaces, which some sites turn off.
"""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dlmarks.files import flush_to_disk
from dlmarks.images.recipe import Recipe, shell_exports
from dlmarks.images.registry import is_on_loopback
from dlmarks.processes import Command, Output, run_captured
from dlmarks.runtimes.runtime import IN_FOLDER, borrow_host_programs
from dlmarks.runtimes.sif_program import PROBE_TIMEOUT_S, Program

RUNSCRIPT = '#!/bin/sh\nexec python "$@"\n'
# With these first bytes, a SIF starts like a program. SingularityCE's `sif new` leaves them blank.
_LAUNCH_LINE = b"#!/usr/bin/env run-singularity\n"
# The numbers that `sif add --help` gives to kinds of data and of processors.
_DEFINITION, _PARTITION, _JSON = "--datatype=1", "--datatype=4", "--datatype=6"
_SYSTEM_SQUASHFS = ("--parttype=2", "--partfs=1", "--groupid=1", "--alignment=4096")
_PROCESSORS = {"x86_64": 2, "aarch64": 4}
# gzip is the one compression that every kernel can mount, and its lowest level is fast.
_PACKING = ("-comp", "gzip", "-Xcompression-level", "1", "-all-root", "-no-xattrs", "-no-progress")


def borrowed_root(root: Path) -> list[str]:
    """Makes a root that needs no image. Returns the options that put the host's programs in it."""
    folders = borrow_host_programs(root)
    for name in (".singularity.d", "etc", "dev", "proc", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    for name in ("etc/hosts", "etc/localtime"):
        (root / name).touch()
    return [f"--bind={folder}" for folder in folders]


@dataclass(frozen=True)
class SifBuilder:
    """Works in `scratch`, whose folder `in` the steps see, and leaves image.sif there."""

    program: Program
    scratch: Path
    output: Output

    def build(self, recipe: Recipe, last_step: str = "true", runscript: str = RUNSCRIPT) -> bool:
        assert recipe.base
        if not (self.pull(recipe.base.source) if recipe.base.reference else self._unpack_base()):
            return False
        if not self._run(f"{recipe.script(IN_FOLDER)} && {last_step}"):
            return False
        settings = self.scratch / "root/.singularity.d"
        exports = "\n".join(["#!/bin/sh", *shell_exports(recipe.variables), ""])
        (settings / "env/90-environment.sh").write_text(exports, encoding="utf-8")
        (settings / "runscript").write_text(runscript, encoding="utf-8")
        return self._pack(recipe.labels, recipe.files["Singularity.def"])

    def try_out(self) -> bool:
        """Takes every step with the host's own programs, which needs no download."""
        binds = borrowed_root(self.scratch / "root")
        (self.scratch / "in").mkdir()
        return self._run("echo >/written", binds, PROBE_TIMEOUT_S) and self._pack({}, "\n")

    def pull(self, reference: str) -> bool:
        plain = ["--no-https"] if is_on_loopback(reference) else []
        return self._engine("build", "--sandbox", *plain, "root", f"docker://{reference}")

    def _unpack_base(self) -> bool:
        (self.scratch / "base").mkdir()
        unpack = ["tar", "-xf", "in/base.tar", "--no-same-owner", "--exclude=./dev/*", "-C", "base"]
        # The engine adds its own scripts, without which --nv's libraries would not be found.
        return self._tool(unpack) and self._engine("build", "--sandbox", "root", "base")

    def _run(self, script: str, binds: Sequence[str] = (), limit_s: float | None = None) -> bool:
        root = self.scratch / "root"
        # A writable folder gets no mount points from the engine.
        for name in (IN_FOLDER, "/tmp", "/var/tmp"):
            (root / name.lstrip("/")).mkdir(parents=True, exist_ok=True)
        for path in (root / "etc/hosts", root / "etc/localtime"):
            if not path.is_symlink():
                path.touch()
        options = ["--writable", "--containall", "--no-home", "--no-mount", "hostfs", "--pwd", "/"]
        options += [*binds, "--bind", f"in:{IN_FOLDER}:ro"]
        return self._engine("exec", *options, "root", "/bin/sh", "-c", script, limit_s=limit_s)

    def _pack(self, labels: Mapping[str, str], definition: str) -> bool:
        """`build` would first copy the folder, and most versions compress seven times as slowly."""
        mksquashfs = self.program.helper("mksquashfs")
        if not mksquashfs:
            self.output.write(b"\nmksquashfs is not installed\n")
            return False
        attributes = {"labels": labels, "deffile": definition}
        texts = {
            "root/.singularity.d/labels.json": json.dumps(labels),
            "root/.singularity.d/Singularity": definition,
            # With this, `inspect` need not start the image.
            "metadata": json.dumps({"type": "container", "data": {"attributes": attributes}}),
        }
        for name, text in texts.items():
            (self.scratch / name).write_text(text, encoding="utf-8")
        processor = f"--partarch={_PROCESSORS[platform.machine()]}"
        parts = {
            "root/.singularity.d/Singularity": [_DEFINITION, "--groupid=1"],
            "metadata": [_JSON, "--filename=inspect-metadata.json", "--groupid=1"],
            "root.squashfs": [_PARTITION, *_SYSTEM_SQUASHFS, processor],
        }
        if not (
            # Root owns the packed files, so after a umask of 077 no user could read them.
            self._tool(["chmod", "-R", "a+rX", "root"])
            and self._tool([mksquashfs, "root", "root.squashfs", *_PACKING])
            and self._engine("sif", "new", "image.sif")
            and all(self._engine("sif", "add", *how, "image.sif", f) for f, how in parts.items())
        ):
            return False
        image = self.scratch / "image.sif"
        with image.open("r+b") as file:
            file.write(_LAUNCH_LINE)
        flush_to_disk(image)
        return True

    def _engine(self, *arguments: str, limit_s: float | None = None) -> bool:
        return run_captured(self.program.command(arguments, self.scratch), self.output, limit_s).ok

    def _tool(self, argv: Sequence[str]) -> bool:
        return run_captured(Command(argv, folder=self.scratch), self.output).ok
