"""The frameworks in a Python that already exists, such as a site's module."""

import json
import shutil
import subprocess
from pathlib import Path

from dlmarks.catalog.framework import FRAMEWORK_NAMES, Wanted, framework_named
from dlmarks.catalog.lookup import shipped_stacks
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import versions_in
from dlmarks.errors import DlmarksError

# Runs on Python 3.6 too. Metadata is tried first, since importing a framework takes seconds.
_PROBE = """
import importlib.util, json, platform, sys
def version(module):
    try:
        return importlib.import_module("importlib.metadata").version(module)
    except ImportError:
        pass
    try:
        return getattr(importlib.import_module(module), "__version__", "0")
    except Exception:  # its own cases will say why, and the other frameworks can still run
        return "0"
def is_installed(module):
    # A folder that an uninstalled package left behind is found too, but has no code.
    return getattr(importlib.util.find_spec(module), "has_location", False)
sys.path = [entry for entry in sys.path if entry]
found = {m: version(m) for m in sys.argv[1:] if is_installed(m)}
print("\\n" + json.dumps([platform.python_version(), found]))
"""


def locate_python(name: str) -> str:
    # A Path would drop the ./ that keeps a name from being looked up on the PATH.
    found = shutil.which(Path(name).expanduser().absolute() if "/" in name else name)
    if not found:
        raise DlmarksError(f"there is no program {name}", fix="give --python the path of a Python")
    # Not resolved: a virtual environment's Python is a link to another.
    return str(Path(found).absolute())


def installed_stacks(python: str) -> list[Stack]:
    modules = {name: framework_named(name).module for name in FRAMEWORK_NAMES}
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE, *modules.values()],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DlmarksError(f"cannot run {python}", cause=str(error)) from error
    try:
        python_version, versions = json.loads(probe.stdout.splitlines()[-1])
    except (IndexError, ValueError) as error:
        raise DlmarksError(
            f"{python} is not a working Python 3.6 or later",
            cause=probe.stderr.strip().rpartition("\n")[2],
        ) from error
    return [
        _existing(framework, _release(versions[module]), _release(python_version))
        for framework, module in modules.items()
        if module in versions
    ]


def _existing(framework: str, version: str, python: str) -> Stack:
    """It takes its adapter from a shipped stack of the same major version."""
    major = version.partition(".")[0]
    kin = (
        s for s in shipped_stacks() if Wanted(framework, major).is_met_by(s.framework, s.version)
    )
    traits = next((s.model_dump(include={"adapter", "retired"}) for s in kin), {})
    name = f"{framework}-{version}-existing"
    return Stack(name=name, framework=framework, version=version, python=python, **traits)


def _release(version: str) -> str:
    return next((".".join(map(str, found.release)) for found in versions_in(version)), "0")
