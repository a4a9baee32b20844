"""How the user can call dlmarks, for commands that are printed to be pasted."""

import shutil
import sys
from pathlib import Path


def program_name() -> str:
    """Under make, dlmarks is in the checkout's .venv and not on the PATH."""
    script = Path(sys.executable).with_name("dlmarks")
    if shutil.which("dlmarks") or not script.exists():
        return "dlmarks"
    return str(script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script)
