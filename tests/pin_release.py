"""Records what a release promises, in tests/data/releases/NAME.

    python tests/pin_release.py CHECKOUT NAME

CHECKOUT is a checkout of that release: all that is recorded comes from its code.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent


def pin(checkout, target):
    sys.path[:0] = [str(checkout / "suite"), str(checkout / "tests")]
    # This tree's observers, whether or not the release has its own.
    sys.modules["promises"] = package = type(sys)("promises")
    package.__path__ = [str(TESTS / "promises")]
    import dlmarks
    from promises.fixtures import write_stored
    from promises.groups import GROUPS
    from promises.sandbox import PLACE, rewrite_paths, sandbox

    if not Path(dlmarks.__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} is no checkout of dlmarks")
    stored = target / "stored"
    shutil.copytree(TESTS / "promises/recipes", stored / "recipes")
    with tempfile.TemporaryDirectory() as folder, sandbox(Path(folder), checkout, stored) as box:
        write_stored(box)
        for name in ("runs", "recipes"):
            ignored = shutil.ignore_patterns(".*")
            shutil.copytree(name, stored / name, ignore=ignored, dirs_exist_ok=True)
        for name in ("bundle.sh", "cells.csv"):
            shutil.copy(name, stored)
        rewrite_paths(stored, str(box.path), PLACE)
    (target / "promised").mkdir()
    for name, observe in GROUPS.items():
        with tempfile.TemporaryDirectory() as path, sandbox(Path(path), checkout, stored) as box:
            text = json.dumps(observe(box), indent=1, ensure_ascii=False)
        (target / f"promised/{name}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    release = TESTS / "data/releases" / sys.argv[2]
    if release.exists():
        sys.exit(f"{release} exists. To record it afresh, remove it first.")
    pin(Path(sys.argv[1]).resolve(), release)
