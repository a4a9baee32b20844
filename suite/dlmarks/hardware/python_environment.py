"""The frameworks in a Python that already exists, such as a site's module."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from dlmarks.catalog.stack import IMPORT_NAMES, Stack
from dlmarks.errors import DlmarksError

# Runs on Python 3.6 too. Metadata is tried first, since importing a framework takes seconds.
_PROBE = """
import importlib.util, json, platform, sys
def version(module):
    try:
        return importlib.import_module("importlib.metadata").version(module)
    except ImportError:
        return importlib.import_module(module).__version__
sys.path = [entry for entry in sys.path if entry]
found = {m: version(m) for m in sys.argv[1:] if importlib.util.find_spec(m)}
print("\\n" + json.dumps([platform.python_version(), found]))
"""


def locate_python(name: str) -> str:
    found = shutil.which(Path(name).expanduser())
    if not found:
        raise DlmarksError(f"there is no program {name}", fix="give --python the path of a Python")
    # Not resolved: a virtual environment's Python is a link to another.
    return str(Path(found).absolute())


def installed_stacks(python: str) -> list[Stack]:
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE, *IMPORT_NAMES.values()],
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
        Stack(
            name=f"{framework}-{_release(versions[module])}-existing",
            framework=framework,
            version=_release(versions[module]),
            python=_release(python_version),
        )
        for framework, module in IMPORT_NAMES.items()
        if module in versions
    ]


def _release(version: str) -> str:
    found = re.match(r"\d+(\.\d+)*", version)
    return found[0] if found else "0"
