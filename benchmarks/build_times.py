"""Building one stack in each runtime, against uv installing its wheels with bytecode."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pairs import Row, interleaved, paired
from uv import find_uv_bin

from dlmarks.catalog.lookup import find_stack
from dlmarks.cleaning import remove_engine_image
from dlmarks.errors import DlmarksError
from dlmarks.files import remove_tree
from dlmarks.home import Home
from dlmarks.progress import Progress
from dlmarks.runtimes.registry import open_runtime

_STACK = "tensorflow-2.22-cpu"
_TARGETS = {"native": 2, "apptainer": 4, "docker": 6}


def builds(home: Home, base: str | None, rounds: int) -> Iterator[Row]:
    """Whole `dlmarks build` commands, in a home that has the packages and the base but no image."""
    with home.scratch() as scratch:
        # Under a name of its own, so that Docker has no such image either.
        shipped, stack = find_stack(_STACK), scratch / "timed.yaml"
        shutil.copy(shipped.path, stack)
        shutil.copy(shipped.lock_path, stack.with_suffix(".lock"))
        (scratch / "home").mkdir()
        for name in ("packages", "bases"):
            (scratch / "home" / name).symlink_to(home.folder(name))
        chosen = [f"--base={base}"] if base else []
        python = Path(
            _dlmarks(home.root, "build", "--gpu=cpu", "--runtime=native", f"--stack={_STACK}")
        )
        _dlmarks(home.root, "render", f"--stack={stack}", "--with-packages", f"--out={scratch}")
        sides, lacks = {"uv": partial(_uv_seconds, scratch / "timed", python / "bin/python")}, {}
        for runtime in _TARGETS:
            try:
                open_runtime(runtime, home, Progress()).check(needs_gpu=False)
                options = ["--gpu=cpu", f"--runtime={runtime}", f"--stack={stack}", *chosen]
                sides[runtime] = partial(_build_seconds, scratch / "home", runtime, options)
            except DlmarksError as error:
                lacks[runtime] = error.seen
        times = interleaved(sides, rounds)
    for runtime, target in _TARGETS.items():
        title = f"Build over uv's install: {runtime}"
        if runtime in lacks:
            yield Row(title, None, highest=target, note=lacks[runtime])
        else:
            ours, floor = (statistics.median(times[side]) for side in (runtime, "uv"))
            note = f"{ours:.1f} s over {floor:.1f} s"
            yield Row(title, paired(times[runtime], times["uv"]), highest=target, note=note)


def _uv_seconds(folder: Path, python: Path) -> float:
    command = [find_uv_bin(), "pip", "install", "--quiet", "--no-cache", f"--python={python}"]
    command += ["--target=installed", "--no-index", "--find-links=packages/wheels", "--no-deps"]
    command += ["--requirement=wheels.txt", "--require-hashes", "--compile-bytecode"]
    started = _settled()
    subprocess.run(command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, check=True)
    seconds = time.perf_counter() - started
    remove_tree(folder / "installed")
    return seconds


def _build_seconds(home: Path, runtime: str, options: Sequence[str]) -> float:
    started = _settled()
    image = _dlmarks(home, "build", *options)
    seconds = time.perf_counter() - started
    if runtime == "docker":
        remove_engine_image(runtime, image)
    remove_tree(home / "images")
    return seconds


def _settled() -> float:
    """The time, once the other side's files have been written."""
    os.sync()
    return time.perf_counter()


def _dlmarks(home: Path, *arguments: str) -> str:
    command, environment = (
        [sys.executable, "-m", "dlmarks", *arguments],
        {"DLMARKS_HOME": str(home)},
    )
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.strip()
