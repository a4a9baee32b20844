"""Where the shipped recipes and templates are: in the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

RECIPES = _DATA / "recipes"
CONTAINERS = _DATA / "containers"
WORKER = _PACKAGE / "worker"
