"""Writes runs and a bundle with the code of the release that is being pinned.

Only this file of the promises imports private modules. No test imports it, so it needs to follow
a change to them only when the next release is pinned.
"""

import hashlib
import io
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from dlmarks.catalog.lock import Lock, Package, Requested
from dlmarks.catalog.stack import load_stack
from dlmarks.home import Home
from dlmarks.images.packages import cached_path
from dlmarks.images.recipe import render
from dlmarks.portable import bundle
from dlmarks.progress import Progress
from dlmarks.results.records import CaseKey, PlannedCase
from dlmarks.results.run_folder import RunFolder
from dlmarks.results.submission import SubmittedRun
from promises.outputs import SUBMIT
from stored_runs import record, write_plan, write_run
from support import P100

_SAMPLES = {"warmup_steps": 1, "steps_per_block": 1}
_MEASURED = {
    "forward": _SAMPLES | {"samples_ms": [3]},
    "first_step_ms": 900,
    "parameters": 1234,
    "peak_memory": 3 << 30,
    "cpu_steal": 0.001,
    "extra_work": ["a transpose"],
    "ceilings": {"tflops": 9, "side": 4096, "gb_per_s": 500},
    "verification": {
        **{"route": "direct", "logits_tolerance": 1e-3},
        **{"logits_error": 1e-6, "loss_error": 2e-6, "gradient_error": 3e-6},
    },
}
_ON_GPU = {
    "device_memory": 1 << 30,
    "device_memory_method": "reserved",
    "telemetry": {
        **{"readings": 9, "utilisation": 0.98, "memory_used": 2 << 30, "ecc_errors": 0},
        **{"sm_clock_mhz": 1328, "memory_clock_mhz": 715, "temperature_c": 61, "power_w": 210},
        **{"energy_j": 2.5, "pcie_generation": 3, "pcie_width": 16},
    },
}
_UNUSUAL = {
    **{"host": "nœud 2", "runtime": "native", "batch": 7, "label": "nightly", "precision": "bf16"},
    **{"mode": "compiled", "step": "forward", "feed": "host", "threads": 3, "ranks": 2, "nodes": 2},
}


def write_stored(box):
    _bundle(box.path)
    _study(Path("runs/study"))
    _old_and_new()
    _keys(Path("runs/keys"))
    box.dlmarks(f"{SUBMIT} --out runs/submitted")
    run = SubmittedRun(Path("runs/submitted"))
    one = {"networks": ("alexnet",), "frameworks": ("pytorch",), "cpu_baseline": False}
    write_plan(run.new_part(0), lambda case: 10, P100, repeats=1, **one)
    run.mark_ended(0, None)
    box.dlmarks("report runs/study --out cells.csv")


def _study(path):
    def result(case):
        ms = 12 / case.ranks if case.device.is_gpu else 200 / case.threads
        found = {"step": _SAMPLES | {"samples_ms": [ms]}}
        if case.task == "script":
            return found | {"metrics": [{"name": "accuracy", "value": 91.5, "unit": "%"}]}
        if case.task == "network":
            found |= _MEASURED | (_ON_GPU if case.device.is_gpu else {})
        found |= {"local_step": _SAMPLES | {"samples_ms": [5]}} if case.ranks > 1 else {}
        return found | ({"found_batch": 512} if case.task == "largest-batch" else {})

    second = replace(P100, uuid=P100.uuid.replace("a", "c"))
    write_plan(path, result, P100, second, study="recipes/study.yaml", repeats=1)


def _old_and_new():
    """Between them is each kind of change that `compare` lists."""
    changes = {
        ("p100", "pytorch 2.7", "alexnet"): ([10, 10.1], [20, 20.1]),
        ("p100", "pytorch 2.7", "vgg-a"): ([100], ["failed"]),
        ("p100", "pytorch 2.7", "overfeat"): (["failed"], [30]),
        ("p100", "pytorch 2.7", "googlenet"): (["out-of-memory"], ["out-of-memory"]),
        ("p100", "jax 0.12", "alexnet"): ([40], None),
        ("p100", "jax 0.12", "vgg-a"): (None, [90]),
        ("p100", "jax 0.12", "overfeat"): (None, []),
    }
    old, new = ({k: v[side] for k, v in changes.items() if v[side] is not None} for side in (0, 1))
    write_run(Path("runs/old"), old)
    write_run(Path("runs/new"), new, host="node2", driver="550.54.14")


def _keys(path):
    """A case with every default, one for each other value, and one with them all."""
    usual = RunFolder(write_run(Path("usual"), {("p100", "jax 0.12", "alexnet"): []}))
    manifest, folder = usual.read_manifest(), RunFolder(path)
    changes = [{}, *({name: value} for name, value in _UNUSUAL.items()), _UNUSUAL]
    changes += [{"task": task} for task in ("largest-batch", "transfer", "script")]
    keys = [CaseKey(**manifest.cases[0].key.model_dump() | change) for change in changes]
    folder.write_manifest(manifest.model_copy(update={"cases": [PlannedCase(key=k) for k in keys]}))
    for key in keys:
        folder.add(record(key, 1, "unsupported"), "log")


def _bundle(folder):
    """The script, the launcher and the layout are real. The packages and the set-up are stubs."""
    home, stack = Home(folder / "home"), load_stack(folder / "recipes/stack.yaml")
    installer = io.BytesIO()
    with tarfile.open(fileobj=installer, mode="w:bz2") as archive:
        archive.addfile(tarfile.TarInfo("bin/micromamba"))

    def cached(file, content):
        facts = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        package = Package(name=file.split("-")[0], version="1", file=file, subdir="noarch", **facts)
        cached_path(package, home).parent.mkdir(parents=True)
        cached_path(package, home).write_bytes(content)
        return package

    def stage(setup, *_, **__):
        setup.mkdir(parents=True)
        (setup / "install-tools.sh").write_text('mkdir "$1"\n')

    lock = Lock(
        requested=Requested.by(stack),
        installer=cached("installer-1.tar.bz2", installer.getvalue()),
        conda=(cached("stub-1.conda", b"a stub"),),
        wheels=(),
    )
    stack.lock_path.write_text(lock.text())
    provision = SimpleNamespace(
        store=SimpleNamespace(runtime=SimpleNamespace(name="native", is_container=False)),
        plan=SimpleNamespace(request=SimpleNamespace(base=None), stacks=[stack], networks=[]),
        images={stack.name: SimpleNamespace(stack=stack, recipe=render(stack, None))},
    )
    with mock.patch.object(bundle, "stage_dlmarks", stage):
        bundle.write_bundle(provision, folder / "bundle.sh", home, Progress())
    shutil.rmtree(home.root)
