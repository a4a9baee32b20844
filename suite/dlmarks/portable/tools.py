"""dlmarks with its own Python, for a bundle or a self-contained SIF."""

import shutil
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from dlmarks.catalog.lock import Requested
from dlmarks.catalog.paths import CONTAINERS, RECIPES, WORKER
from dlmarks.files import write_atomically
from dlmarks.home import Home
from dlmarks.images.tools import APPTAINER, PYTHON, stage_tools
from dlmarks.progress import Progress


def stage_dlmarks(folder: Path, home: Home, progress: Progress, *, with_apptainer: bool) -> None:
    """Fills a folder from which install-tools.sh installs this very dlmarks, offline."""
    wanted = [Requirement(line) for line in metadata.requires("dlmarks") or ()]
    pins = tuple(f"{r.name}=={metadata.version(r.name)}" for r in wanted if not r.marker)
    conda = (f"python={PYTHON}", "pip", *([APPTAINER] if with_apptainer else []))
    stage_tools(Requested(conda=conda, wheels=pins), "dlmarks itself", folder, home, progress)
    package, caches = folder / "dlmarks" / "dlmarks", shutil.ignore_patterns("__pycache__")
    shutil.copytree(WORKER.parent, package, ignore=caches)
    for data in (CONTAINERS, RECIPES):
        shutil.copytree(data, package / "data" / data.name, ignore=caches, dirs_exist_ok=True)
    version = metadata.version("dlmarks")
    facts = ["Metadata-Version: 2.1", "Name: dlmarks", f"Version: {version}"]
    facts += [f"Requires-Dist: {pin}" for pin in pins]
    write_atomically(
        package.with_name(f"dlmarks-{version}.dist-info") / "METADATA", "\n".join(facts) + "\n"
    )
