"""dlmarks' own version, and how to call it in a job or in a command to be pasted."""

import json
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path


def program_version() -> str:
    try:
        return metadata.version("dlmarks")
    except metadata.PackageNotFoundError:
        return "from source"


def program_name() -> str:
    """Under make, dlmarks is in the checkout's .venv and not on the PATH."""
    script = Path(sys.executable).with_name("dlmarks")
    if shutil.which("dlmarks") or not script.exists():
        return "dlmarks"
    return str(script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script)


def isolated_command(module: str) -> list[str]:
    """Runs one of dlmarks' modules, whatever PYTHONPATH and current folder it is started with."""
    own, path = str(Path(__file__).parents[1]), _isolated_path()
    # Python puts the script's folder or the current one first, unless it is told not to.
    script_folder = None if sys.flags.isolated or sys.path[0] == own else sys.path[0]
    added = [str(Path(p).absolute()) for p in sys.path if p not in (*path, script_folder)]
    if not added:
        return [sys.executable, "-I", "-m", module]
    # dlmarks may be installed with --user or by a module, or lean on a module's packages.
    place = "[:0]" if own in added else "[len(sys.path):]"
    start = f"runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-I", "-c", f"import runpy, sys; sys.path{place} = {added!r}; {start}"]


@cache
def _isolated_path() -> list[str]:
    asked = [sys.executable, "-I", "-c", "import json, sys; print(json.dumps(sys.path))"]
    return list(json.loads(subprocess.check_output(asked).splitlines()[-1]))
