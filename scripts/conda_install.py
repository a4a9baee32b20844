"""Installs conda-forge packages into a folder: conda_install.py FOLDER SPEC..."""

import subprocess
import sys

from dlmarks.catalog.lock import load_lock
from dlmarks.catalog.lookup import shipped_stacks
from dlmarks.home import Home
from dlmarks.images import mirrors, packages
from dlmarks.progress import Progress


def main(prefix: str, specs: list[str]) -> None:
    home = Home.from_environment()
    lock = load_lock(shipped_stacks()[0]).model_copy(update={"conda": (), "wheels": ()})
    packages.fetch(lock, "micromamba", home, Progress())
    with home.scratch() as scratch:
        packages.place_packages(lock, home, scratch)
        options = [
            *("--yes", "--quiet", "--no-rc", "--override-channels"),
            *("--root-prefix", str(scratch / "root"), "--prefix", prefix),
            *("--channel", mirrors.conda_channel()),
            *("--ssl-verify", str(mirrors.certificate_bundle())),
        ]
        subprocess.run([scratch / "packages/micromamba", "create", *options, *specs], check=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
