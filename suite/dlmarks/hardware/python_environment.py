"""The frameworks in a Python that already exists: a site's module, or one in the user's image."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlmarks.catalog.framework import FRAMEWORK_NAMES, Wanted, framework_named
from dlmarks.catalog.lookup import shipped_stacks
from dlmarks.catalog.own_image import Contents, OwnImage, short_names
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import versions_in
from dlmarks.errors import DlmarksError

PROBE_TIMEOUT_S = 600
_MARK = "dlmarks found: "
# Runs on Python 3.6 too. Metadata is tried first, since importing a framework takes seconds.
_PROBE = """
import sys
if sys.version_info < (3, 6):
    sys.exit("it is Python " + sys.version.split()[0])
sys.path = [entry for entry in sys.path if entry]
import glob, importlib.util, json, os, platform, re
def matches(folder, pattern):
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))
packages = {}
for folder in sys.path:
    for path in matches(folder, "*-info/METADATA") + matches(folder, "*.egg-info/PKG-INFO"):
        try:
            with open(path, encoding="utf-8", errors="replace") as file:
                head = file.read(4096)
            name, stated = (re.search("(?m)^%s: *(.*)" % k, head)[1] for k in ("Name", "Version"))
        except (OSError, TypeError):
            continue
        packages.setdefault(re.sub("[-_.]+", "-", name.strip()).lower(), stated.strip())
def version(module):
    try:
        return packages.get(module) or str(importlib.import_module(module).__version__)
    except Exception:  # its own cases will say why, and the other frameworks can still run
        return "0"
def is_installed(module):
    # A folder that an uninstalled package left behind is found too, but has no code.
    return getattr(importlib.util.find_spec(module), "has_location", False)
found = {
    "python": platform.python_version(),
    "executable": sys.executable,
    "frameworks": {f: version(m) for f, m in json.loads(sys.argv[2]).items() if is_installed(m)},
    "has_numpy": is_installed("numpy"),
    "packages": packages,
    "conda": [os.path.basename(p)[:-5] for p in matches(sys.prefix, "conda-meta/*.json")],
    "search_paths": {k: os.environ[k] for k in ("PATH", "PYTHONPATH") if os.environ.get(k)},
}
print("\\n" + sys.argv[1] + json.dumps(found))
"""


def locate_python(name: str) -> str:
    # A Path would drop the ./ that keeps a name from being looked up on the PATH.
    found = shutil.which(Path(name).expanduser().absolute() if "/" in name else name)
    if not found:
        raise DlmarksError(f"there is no program {name}", fix="give --python the path of a Python")
    # Not resolved: a virtual environment's Python is a link to another.
    return str(Path(found).absolute())


def probe_arguments() -> list[str]:
    """They make a Python print what it holds."""
    modules = {name: framework_named(name).module for name in FRAMEWORK_NAMES}
    return ["-c", _PROBE, _MARK, json.dumps(modules)]


def contents_in(printed: str) -> Contents | None:
    try:
        return Contents.model_validate_json(printed.rpartition(_MARK)[2].partition("\n")[0])
    except ValueError:
        return None


def installed_stacks(python: str) -> list[Stack]:
    try:
        probe = subprocess.run(
            [python, *probe_arguments()],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DlmarksError(f"cannot run {python}", cause=str(error)) from error
    if not (contents := contents_in(probe.stdout)):
        raise DlmarksError(
            f"{python} is not a working Python 3.6 or later",
            cause=probe.stderr.strip().rpartition("\n")[2],
        )
    return [
        _found(f"{framework}-{_release(version)}-existing", framework, contents)
        for framework, version in contents.frameworks.items()
    ]


def stacks_in(images: Sequence[OwnImage], taken: Sequence[str] = ()) -> list[Stack]:
    """One for each framework of each image, under a name that is not `taken`."""
    names = short_names([image.reference for image in images], taken)
    return [
        stack_in(image, framework, f"{names[image.reference]}-{framework}")
        if len(image.contents.frameworks) > 1
        else stack_in(image, framework, names[image.reference])
        for image in images
        for framework in image.contents.frameworks
    ]


def stack_in(image: OwnImage, framework: str, name: str) -> Stack:
    paths = image.contents.search_paths
    # As if its environment were activated, which is often left to the image's entry point.
    folders = [str(Path(image.contents.executable).parent), *paths.get("PATH", "").split(":")]
    environment = paths | {"PATH": ":".join(dict.fromkeys(filter(None, folders)))}
    return _found(name, framework, image.contents, environment=environment).within(image)


def _found(name: str, framework: str, contents: Contents, **more: Any) -> Stack:
    """It takes its adapter from a shipped stack of the same major version."""
    version, python = _release(contents.frameworks[framework]), _release(contents.python)
    major = version.partition(".")[0]
    kin = (
        s for s in shipped_stacks() if Wanted(framework, major).is_met_by(s.framework, s.version)
    )
    more |= next((s.model_dump(include={"adapter", "retired"}) for s in kin), {})
    return Stack(name=name, framework=framework, version=version, python=python, **more)


def _release(version: str) -> str:
    return next((".".join(map(str, found.release)) for found in versions_in(version)), "0")
