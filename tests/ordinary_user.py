"""A user with no root and no /etc/subuid entry, as on most clusters."""

import os
import pwd
import shutil
from dataclasses import dataclass
from pathlib import Path

from dlmarks.images.mirrors import certificate_bundle
from support import PROJECT, run, unavailable

SOURCE = ("Makefile", "pyproject.toml", "README.md", "LICENSE", ".gitignore")
SOURCE_FOLDERS = ("containers", "recipes", "requirements", "scripts", "suite")


def fresh_copy(target):
    for name in SOURCE_FOLDERS:
        shutil.copytree(PROJECT / name, target / name)
    for name in SOURCE:
        shutil.copy(PROJECT / name, target)
    return target


def account():
    """Only root can become this user."""
    name = os.environ.get("DLMARKS_TEST_USER")
    if os.getuid() or not name or not shutil.which("apptainer"):
        unavailable("needs root, Apptainer and DLMARKS_TEST_USER; see scripts/engines.sh")
    entry = pwd.getpwnam(name)
    owners = [line.split(":")[0] for line in Path("/etc/subuid").read_text().splitlines()]
    assert entry.pw_uid != 0
    assert not {name, str(entry.pw_uid)} & set(owners)
    return entry


@dataclass(frozen=True)
class User:
    entry: pwd.struct_passwd
    # Their own checkout, and a folder to work in.
    clone: Path
    folder: Path

    @property
    def uid(self):
        return self.entry.pw_uid

    @property
    def cache(self):
        return f"{self.entry.pw_dir}/dlmarks caché"

    def command(self, **changes):
        """The start of a command line that runs as them."""
        variables = {
            "HOME": self.folder / "home",
            "PATH": f"/usr/bin:/bin:{Path(shutil.which('apptainer')).parent}",
            "DLMARKS_BASE": "bootstrap",
            "DLMARKS_HOME": self.cache,
            "PIP_CERT": certificate_bundle(),
            "SLURM_CONF": os.environ.get("SLURM_CONF", ""),
        }
        settings = (f"{name}={value}" for name, value in (variables | changes).items())
        return ["runuser", "-u", self.entry.pw_name, "--", "env", "-i", *settings]

    def dlmarks(self, *arguments, status=0):
        program = [*self.command(), self.clone / ".venv/bin/dlmarks"]
        done = run([*program, *map(str, arguments)], status, cwd=self.folder)
        assert "Traceback" not in done.stderr
        return done

    def share_packages(self, home):
        """A DLMARKS_HOME with no images, which needs no download."""
        home.mkdir()
        for name in ("packages", "bases", "indexes"):
            Path(self.cache, name).mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(Path(self.cache, name))
            os.chown(Path(self.cache, name), self.uid, self.entry.pw_gid)
        os.chown(self.cache, self.uid, self.entry.pw_gid)
        self.take(home)
        return home

    def take(self, path):
        run(["chown", "-R", f"{self.entry.pw_name}:", path])
