"""The model's own files, and the line in them that an error came from."""

import base64
import os
import tempfile
import traceback
from pathlib import Path
from typing import Dict, Optional

_PREFIX = "dlmarks-model-"


def unpack(files: Dict[str, str]) -> Path:
    """The process goes on in that folder, where the model's code expects to find its files."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(base64.b64decode(content))
    os.chdir(str(folder))
    return folder


def users_line(error: BaseException) -> str:
    """Words to add to a reason. There are none unless the error passed through such a file."""
    places = [(f.filename, f.lineno, f.line) for f in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno, error.text))
    for path, number, code in reversed(places):
        name = _own_name(path)
        if name:
            return f" ({name}, line {number}: {(code or '').strip()[:120]})"
    return users_line(error.__cause__) if error.__cause__ else ""


def _own_name(path: str) -> Optional[str]:
    _, found, rest = path.partition("/" + _PREFIX)
    return rest.partition("/")[2] if found else None
